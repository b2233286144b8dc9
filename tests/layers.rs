//! No module uses one that uses it, at any depth of `src`. A module may use its parent's own items.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

type Module = Vec<String>;

fn read_modules(folder: &Path, module: &Module, all: &mut BTreeMap<Module, String>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let child = [module.as_slice(), &[name.to_owned()]].concat();
        if path.is_dir() {
            read_modules(&path, &child, all);
        } else {
            let own = if ["mod", "lib"].contains(&name) {
                module
            } else {
                &child
            };
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
            let code = lines.filter(|line| !line.trim_start().starts_with("//"));
            all.insert(own.clone(), code.collect::<Vec<_>>().join(" "));
        }
    }
}

/// The paths in the tree that `text` starts with, such as `a::{b, c::d}`, and the text after it.
fn paths<'a>(text: &'a str, prefix: &Module, found: &mut Vec<Module>) -> &'a str {
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        loop {
            rest = paths(rest, prefix, found);
            rest = &rest[rest.find([',', '}']).unwrap()..];
            match rest.strip_prefix('}') {
                Some(after) => return after,
                None => rest = &rest[1..],
            }
        }
    }
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_');
    let (name, rest) = text.split_at(end.unwrap_or(text.len()));
    let path = [prefix.as_slice(), &[name.to_owned()]].concat();
    match rest.strip_prefix("::") {
        Some(rest) => paths(rest, &path, found),
        None => {
            found.push(path);
            rest
        }
    }
}

/// The uses between siblings that are in a circle, or lead from one circle to another.
fn circular_uses(modules: &BTreeMap<Module, String>) -> BTreeSet<(Module, Module)> {
    let mut uses = BTreeSet::new();
    for (module, code) in modules.iter().filter(|(module, _)| !module.is_empty()) {
        let mut found = Vec::new();
        for (word, prefix) in [
            ("crate::", &[][..]),
            ("super::", &module[..module.len() - 1]),
        ] {
            for (at, _) in code.match_indices(word) {
                paths(&code[at + word.len()..], &prefix.to_vec(), &mut found);
            }
        }
        for path in found {
            if let Some(fork) = module.iter().zip(&path).position(|(own, used)| own != used) {
                uses.insert((module[..=fork].to_vec(), path[..=fork].to_vec()));
            }
        }
    }
    loop {
        let (users, used): (BTreeSet<_>, BTreeSet<_>) = uses.iter().cloned().unzip();
        let count = uses.len();
        uses.retain(|(from, to)| used.contains(from) && users.contains(to));
        if uses.len() == count {
            return uses;
        }
    }
}

#[test]
fn no_modules_use_each_other() {
    let mut modules = BTreeMap::new();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    read_modules(&source, &Vec::new(), &mut modules);
    assert_eq!(circular_uses(&modules), BTreeSet::new());

    let clock = modules.get_mut(&vec!["sys".to_owned(), "clock".to_owned()]);
    clock
        .unwrap()
        .push_str("use crate::{kind::Kind, pool::{self, Pool}};");
    assert!(!circular_uses(&modules).is_empty());
}
