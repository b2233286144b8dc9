//! A formula's values, each once, and where its integer divisions can fail.

use super::formula::{Code, Source, decode};
use crate::kernels::element::Element;
use crate::kernels::operations::Operation;
use rustc_hash::FxBuildHasher;
use std::collections::HashMap;

/// A place in [`Graph::values`].
pub type Id = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Leaf(Source),
    Convert(Id),
    /// One with fewer than three inputs repeats its first.
    Apply(Operation, [Id; 3]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    pub node: Node,
    pub element: Element,
}

impl Node {
    pub fn inputs(&self) -> &[Id] {
        match self {
            Self::Leaf(_) => &[],
            Self::Convert(input) => std::slice::from_ref(input),
            Self::Apply(_, inputs) => inputs,
        }
    }
}

#[derive(Default)]
pub struct Graph {
    /// Each comes after its inputs.
    pub values: Vec<Value>,
    ids: HashMap<Value, Id, FxBuildHasher>,
}

impl Graph {
    /// The graph, and its result.
    pub fn new(codes: &[u32]) -> (Self, Id) {
        let (mut graph, mut stack, mut given) = (Self::default(), Vec::new(), Vec::new());
        for &word in codes {
            let (code, element) = decode(word, given.len());
            let id = match code {
                Code::Again(place) => given[place],
                Code::Leaf(source) => graph.add(Node::Leaf(source), element),
                Code::Convert => graph.convert(stack.pop().expect("an input"), element),
                Code::Apply(operation) => {
                    let inputs = stack.split_off(stack.len() - operation.inputs());
                    graph.apply(operation, &inputs, element)
                }
            };
            stack.push(id);
            given.push(id);
        }
        (graph, stack[0])
    }

    fn add(&mut self, node: Node, element: Element) -> Id {
        let value = Value { node, element };
        *self.ids.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.values.len() - 1
        })
    }

    fn apply(&mut self, operation: Operation, inputs: &[Id], element: Element) -> Id {
        let mut inputs = [0, 1, 2].map(|at| *inputs.get(at).unwrap_or(&inputs[0]));
        // Its kernel is quickest with the constant second.
        if operation == Operation::GaloisMul && self.is_constant(inputs[0]) {
            inputs.swap(0, 1);
        }
        self.add(Node::Apply(operation, inputs), element)
    }

    pub fn is_constant(&self, id: Id) -> bool {
        matches!(
            self.values[id].node,
            Node::Leaf(Source::Constant(_) | Source::Zero)
        )
    }

    fn convert(&mut self, input: Id, element: Element) -> Id {
        match self.values[input].element == element {
            true => input,
            false => self.add(Node::Convert(input), element),
        }
    }

    /// Bytes that are not 0 where Haskell would throw for `result`, if it has a division. As with
    /// `if`, one in a branch that is not taken does not count.
    pub fn faults(&mut self, result: Id) -> Option<Id> {
        use Operation::*;
        let mut faults: Vec<Option<Id>> = Vec::new();
        for id in 0..=result {
            let node = self.values[id].node;
            let mut causes: Vec<Id> = node
                .inputs()
                .iter()
                .filter_map(|&input| faults[input])
                .collect();
            match node {
                Node::Apply(Quot | Div, inputs) => {
                    causes.push(self.apply(QuotientFault, &inputs, Element::U8))
                }
                Node::Apply(Rem | Mod, inputs) => {
                    causes.push(self.apply(RemainderFault, &inputs, Element::U8))
                }
                Node::Apply(Select, [mask, x, y]) if faults[x].or(faults[y]).is_some() => {
                    let zero = self.add(Node::Leaf(Source::Zero), Element::U8);
                    let branches = [
                        self.convert(mask, Element::I8),
                        faults[x].unwrap_or(zero),
                        faults[y].unwrap_or(zero),
                    ];
                    causes = faults[mask].into_iter().collect();
                    causes.push(self.apply(Select, &branches, Element::U8));
                }
                _ => {}
            }
            causes.sort_unstable();
            causes.dedup();
            faults.push(
                causes
                    .into_iter()
                    .reduce(|x, y| self.apply(Max, &[x, y], Element::U8)),
            );
        }
        faults[result]
    }

    /// How many steps read each value, with one more for each of `results`. It is 0 for one that they
    /// do not need.
    pub fn readers(&self, results: impl Iterator<Item = Id>) -> Vec<usize> {
        let mut readers = vec![0; self.values.len()];
        results.for_each(|result| readers[result] += 1);
        for (id, value) in self.values.iter().enumerate().rev() {
            if readers[id] > 0 {
                distinct(value.node.inputs()).for_each(|input| readers[input] += 1);
            }
        }
        readers
    }

    /// Lets a sum or a difference do the multiplication that only it reads, which saves a step.
    pub fn fuse_products(&mut self, readers: &[usize]) {
        for id in 0..self.values.len() {
            let factors = |input: Id| match self.values[input].node {
                Node::Apply(Operation::Mul, [x, y, _]) if readers[input] == 1 => Some((x, y)),
                _ => None,
            };
            let fused = |operation, product, other| {
                factors(product)
                    .filter(|_| product != other)
                    .map(|(x, y)| Node::Apply(operation, [x, y, other]))
            };
            let node = match self.values[id].node {
                Node::Apply(Operation::Add, [x, y, _]) => {
                    fused(Operation::MulAdd, y, x).or(fused(Operation::MulAdd, x, y))
                }
                Node::Apply(Operation::Sub, [x, y, _]) => fused(Operation::MulSub, x, y),
                _ => None,
            };
            self.values[id].node = node.unwrap_or(self.values[id].node);
        }
    }
}

pub fn distinct(inputs: &[Id]) -> impl Iterator<Item = Id> {
    let firsts = inputs
        .iter()
        .enumerate()
        .filter(|&(at, input)| !inputs[..at].contains(input));
    firsts.map(|(_, &input)| input)
}
