//! The `pinfold` command.

mod json;
mod report;
mod table;

use clap::{Command, arg};
use report::Report;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

fn main() -> ExitCode {
    let doctor = Command::new("doctor")
        .about("Tries each kind of memory and, for each that fails, says why and what to change")
        .arg(arg!(--json "Print the same as JSON"));
    let arguments = Command::new("pinfold")
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand(doctor)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .get_matches();
    let (_, options) = arguments.subcommand().expect("one is required");

    let report = Report::gather();
    let text = match options.get_flag("json") {
        true => format!("{:#}\n", json::render(&report)),
        false => table::render(&report),
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            eprintln!("pinfold: cannot write the report: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
