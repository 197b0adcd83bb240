//! Collects the functions that stand for a module's inline assembly.

use std::collections::BTreeSet;

use crate::emitter::{Emitter, value};
use crate::mnemonic::PtxType;
use crate::syntax::{self, PtxOperand, Statement};

/// Translated code declares the builtins that it calls under this.
pub const BUILTIN_PREFIX: &str = "scabbard.builtin.";

/// The types are as LLVM prints them.
pub struct TypedAssembly {
    pub text: String,
    pub constraints: String,
    pub parameters: Vec<String>,
    pub result: String,
}

#[derive(Default)]
pub struct Translator {
    definitions: String,
    declarations: BTreeSet<String>,
}

impl Translator {
    /// Adds a function `name`, of the assembly's own type. `None` if something in it is not
    /// supported.
    pub fn add(
        &mut self,
        name: &str,
        assembly: &TypedAssembly,
        has_builtin: &dyn Fn(&str) -> bool,
    ) -> Option<()> {
        let statements = syntax::parse(&assembly.text)?;
        if !has_sound_labels(&statements) {
            return None;
        }
        let mut emitter = Emitter::new(has_builtin);
        emitter.take_inputs(assembly)?;
        let outermost = emitter.scopes[0].clone();
        for statement in statements {
            emitter.statement(statement)?;
        }
        emitter.scopes = vec![outermost];
        emitter.give_outputs(&assembly.result)?;

        let Emitter {
            slots,
            body,
            declarations,
            ..
        } = emitter;
        let parameters: Vec<_> = assembly
            .parameters
            .iter()
            .enumerate()
            .map(|(at, ty)| format!("{ty} %in{at}"))
            .collect();
        self.definitions += &format!(
            "define {} @{name}({}) {{\n{slots}{body}}}\n",
            assembly.result,
            parameters.join(", ")
        );
        self.declarations.extend(declarations);
        Some(())
    }

    /// The text of a module.
    pub fn finish(self) -> String {
        self.declarations
            .into_iter()
            .chain([self.definitions])
            .collect()
    }
}

/// Each label is defined once, in this piece.
fn has_sound_labels(statements: &[Statement]) -> bool {
    let mut labels = BTreeSet::new();
    for statement in statements {
        if let Statement::Label(label) = statement
            && !labels.insert(*label)
        {
            return false;
        }
    }
    statements.iter().all(|statement| match statement {
        Statement::Run(it) if it.mnemonic.name == "bra" => {
            matches!(it.operands[..], [PtxOperand::Word(label)] if labels.contains(label))
        }
        _ => true,
    })
}

impl Emitter<'_> {
    fn take_inputs(&mut self, assembly: &TypedAssembly) -> Option<()> {
        let constraints = assembly
            .constraints
            .split(',')
            .filter(|it| !it.is_empty() && !it.starts_with('~'));
        let mut parameters = assembly.parameters.iter().enumerate();
        for (position, constraint) in constraints.enumerate() {
            // An operand in memory is not supported.
            if constraint.contains('*') {
                return None;
            }
            self.declare(format!("${position}"))?;
            if !constraint.starts_with('=') {
                let (index, ty) = parameters.next()?;
                let word =
                    self.as_word(&format!("%in{index}"), ty, ["n", "i"].contains(&constraint))?;
                // An input whose constraint is a number shares that output's register.
                for register in constraint.parse().into_iter().chain([position]) {
                    self.write(
                        &PtxOperand::Word(&format!("${register}")),
                        PtxType::WORD,
                        &word,
                    )?;
                }
            }
        }
        Some(())
    }

    fn statement(&mut self, statement: Statement) -> Option<()> {
        match statement {
            Statement::Open => self.scopes.push(Vec::new()),
            Statement::Close => self.scopes.truncate((self.scopes.len() - 1).max(1)),
            Statement::Declare {
                names,
                are_predicates,
            } => {
                for name in names {
                    if are_predicates {
                        self.predicates.insert(name.clone());
                    }
                    self.declare(name)?;
                }
            }
            Statement::Label(label) => self.begin_block(&format!("label.{label}")),
            Statement::Run(instruction) => {
                let Some(guard) = &instruction.guard else {
                    return self.instruction(&instruction);
                };
                let word = self.read(guard, PtxType::WORD)?;
                let holds = self.word_as(&word, "i1")?;
                let then = self.fresh();
                let after = self.fresh();
                self.line(format!(
                    "br i1 {holds}, label %{then}, label %{after}\n{then}:"
                ));
                self.instruction(&instruction)?;
                self.begin_block(&after);
            }
        }
        Some(())
    }

    fn give_outputs(&mut self, result: &str) -> Option<()> {
        let output = |emitter: &mut Self, position: usize, ty: &str| {
            let word = emitter.read(&PtxOperand::Word(&format!("${position}")), PtxType::WORD)?;
            emitter.word_as(&word, ty)
        };
        let value = match result
            .strip_prefix("{ ")
            .and_then(|fields| fields.strip_suffix(" }"))
        {
            None if result == "void" => String::new(),
            None => output(self, 0, result)?,
            Some(fields) => {
                let mut whole = "poison".to_owned();
                for (position, ty) in fields.split(", ").enumerate() {
                    let field = output(self, position, ty)?;
                    whole = value!(
                        self,
                        "insertvalue {result} {whole}, {ty} {field}, {position}"
                    );
                }
                whole
            }
        };
        self.line(format!("ret {result} {value}"));
        Some(())
    }
}
