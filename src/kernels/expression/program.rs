//! The kernels that a formula takes, in order, and the tiles that pass between them.

use super::formula::Source;
use super::graph::{Graph, Id, Node, distinct};
use crate::kernels::element::Element;
use crate::kernels::kernel::{Kernel, LINE};
use crate::kernels::operations::{Operation, conversion};
use crate::kernels::sum::ROUND;
use fearless_simd::Level;

/// The bytes of a tile of the formula's widest type. Larger ones would leave the memory idle while
/// the later steps run, and smaller ones cost more calls.
pub const TILE: usize = 2048;
/// The last tile also takes a remainder of fewer elements than this, as the sum's loop needs.
pub const LEAST_TILE: usize = LINE;
pub const TILE_ROOM: usize = TILE + 8 * LEAST_TILE;
const _: () = assert!((TILE / 8).is_multiple_of(ROUND));

/// What to do with a formula's values. `Pinfold.Vector.Expression.Run` has the same list.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "values come from Haskell")]
pub enum Goal {
    /// Write them to memory that no input overlaps.
    WriteApart,
    WriteInPlace,
    Sum,
    Minimum,
    Maximum,
    MinIndex,
    MaxIndex,
}

impl Goal {
    pub fn writes(self) -> bool {
        matches!(self, Self::WriteApart | Self::WriteInPlace)
    }
}

/// Where a step finds a tile: at `bases[base] + first * stride`, for the tile that starts with
/// element `first`.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub base: u32,
    pub stride: u32,
}

/// The first bases are the call's three vectors, then these. Each later one has a [`Base`].
pub const OUTPUT: u32 = 3;
pub const FIXED_BASES: usize = 4;

#[derive(Clone, Copy, Debug)]
pub enum Base {
    /// The address in this cell.
    Captured(usize),
    /// The address of this cell.
    Constant(usize),
    Zero,
    /// This tile of the evaluator's own.
    Tile(usize),
}

#[derive(Clone, Copy)]
pub struct Step {
    pub kernel: Kernel,
    pub inputs: [Operand; 3],
    pub out: Operand,
    /// A bit for each input that is a constant.
    pub constants: usize,
}

/// A loop that takes each tile of a value, and keeps its own state.
#[derive(Clone, Copy)]
pub struct Fold {
    pub kernel: Kernel,
    pub inputs: [Operand; 2],
}

pub struct Program {
    pub steps: Vec<Step>,
    /// None if the goal is to write.
    pub total: Option<Fold>,
    /// Finds the worst of the divisions' faults.
    pub faults: Option<Fold>,
    pub bases: Vec<Base>,
    pub tiles: usize,
    pub tile_elements: usize,
    pub result_width: usize,
    /// The vectors that it reads.
    pub vectors: Vec<Operand>,
}

impl Program {
    pub fn new(codes: &[u32], goal: Goal, level: Level) -> Self {
        let (mut graph, result) = Graph::new(codes);
        let faults = graph.faults(result);
        graph.fuse_products(&graph.readers([result].into_iter().chain(faults)));
        let element = graph.values[result].element;
        let writes = goal.writes();
        let (fold, [x, y]) = match graph.values[result].node {
            Node::Apply(Operation::Mul, [x, y, _])
                if goal == Goal::Sum && !graph.is_constant(x) && !graph.is_constant(y) =>
            {
                (Operation::Dot, [x, y])
            }
            _ if goal == Goal::Sum => (Operation::Sum, [result; 2]),
            _ => (Operation::Extreme, [result; 2]),
        };

        let mut builder = Builder {
            readers: graph.readers([x, y].into_iter().chain(faults)),
            places: vec![None; graph.values.len()],
            free_tiles: Vec::new(),
            graph: &graph,
            level,
            program: Self {
                steps: Vec::new(),
                total: None,
                faults: None,
                bases: Vec::new(),
                tiles: 0,
                tile_elements: TILE,
                result_width: element.bytes(),
                vectors: Vec::new(),
            },
        };
        // The output may be an input too, so it is written last.
        for id in (0..graph.values.len()).filter(|&id| !writes || id != result) {
            builder.place(id, None);
        }
        let output = Operand {
            base: OUTPUT,
            stride: element.bytes() as u32,
        };
        match writes {
            true => builder.place(result, Some(output)),
            false => builder.program.total = Some(builder.fold(fold, element, [x, y])),
        }
        builder.program.faults =
            faults.map(|id| builder.fold(Operation::Extreme, Element::U8, [id; 2]));
        builder.program
    }
}

struct Builder<'a> {
    graph: &'a Graph,
    level: Level,
    /// Those that are still to come.
    readers: Vec<usize>,
    places: Vec<Option<Operand>>,
    free_tiles: Vec<Operand>,
    program: Program,
}

impl Builder<'_> {
    /// Makes a value available, if anything reads it: in `out` if that is given.
    fn place(&mut self, id: Id, out: Option<Operand>) {
        let value = self.graph.values[id];
        if self.readers[id] == 0 {
            return;
        }
        let width = value.element.bytes();
        self.program.tile_elements = self.program.tile_elements.min(TILE / width);
        let input_type = |at: usize| self.graph.values[value.node.inputs()[at]].element;
        let (kernel, inputs) = match value.node {
            Node::Leaf(source) => {
                self.places[id] = Some(self.source(source, width as u32));
                out.inspect(|&out| self.copy(id, out));
                return;
            }
            Node::Convert(input) => (
                conversion(input_type(0), value.element, self.level),
                [input; 3],
            ),
            Node::Apply(operation, inputs) => (operation.kernel(input_type(0), self.level), inputs),
        };
        // A kernel can write over an input only if their elements have one size.
        let mut out = out;
        if self.graph.values[inputs[0]].element.bytes() != width {
            out = out.or_else(|| Some(self.tile()));
        }
        for input in distinct(&inputs) {
            self.readers[input] -= 1;
            if self.readers[input] == 0 && !matches!(self.graph.values[input].node, Node::Leaf(_)) {
                self.free_tiles.extend(self.places[input]);
            }
        }
        let out = out.unwrap_or_else(|| self.tile());
        self.push(kernel, inputs, out);
        self.places[id] = Some(out);
    }

    fn push(&mut self, kernel: Option<Kernel>, inputs: [Id; 3], out: Operand) {
        self.program.steps.push(Step {
            kernel: kernel.expect("Haskell's types allow only operations that the element has"),
            inputs: inputs.map(|input| self.places[input].expect("inputs come first")),
            out,
            constants: (0..3)
                .map(|at| usize::from(self.graph.is_constant(inputs[at])) << at)
                .sum(),
        });
    }

    fn copy(&mut self, id: Id, out: Operand) {
        let kernel = Operation::Or.kernel(self.graph.values[id].element, self.level);
        self.push(kernel, [id; 3], out);
    }

    fn fold(&mut self, operation: Operation, element: Element, inputs: [Id; 2]) -> Fold {
        let kernel = operation
            .kernel(element, self.level)
            .expect("every element has totals");
        let mut inputs = inputs.map(|id| (id, self.places[id].expect("it has a reader")));
        // These loops take no constants.
        if self.graph.is_constant(inputs[0].0) {
            let tile = self.tile();
            self.copy(inputs[0].0, tile);
            inputs = inputs.map(|(id, _)| (id, tile));
        }
        Fold {
            kernel,
            inputs: inputs.map(|(_, place)| place),
        }
    }

    fn source(&mut self, source: Source, width: u32) -> Operand {
        let vector = match source {
            Source::Argument(number) => Operand {
                base: number as u32,
                stride: width,
            },
            Source::Captured(cell) => self.base(Base::Captured(cell), width),
            Source::Constant(cell) => return self.base(Base::Constant(cell), 0),
            Source::Zero => return self.base(Base::Zero, 0),
        };
        self.program.vectors.push(vector);
        vector
    }

    fn tile(&mut self) -> Operand {
        self.free_tiles.pop().unwrap_or_else(|| {
            self.program.tiles += 1;
            self.base(Base::Tile(self.program.tiles - 1), 0)
        })
    }

    fn base(&mut self, base: Base, stride: u32) -> Operand {
        self.program.bases.push(base);
        let base = (FIXED_BASES + self.program.bases.len() - 1) as u32;
        Operand { base, stride }
    }
}
