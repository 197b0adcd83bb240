//! Parses the text of an inline assembly statement, as LLVM holds it: `$0` is an operand, and `$$`
//! a dollar sign.

use crate::mnemonic::Mnemonic;

pub(crate) enum Statement<'a> {
    Open,
    Close,
    Declare {
        names: Vec<String>,
        are_predicates: bool,
    },
    Label(&'a str),
    Run(Instruction<'a>),
}

pub(crate) struct Instruction<'a> {
    pub(crate) guard: Option<PtxOperand<'a>>,
    pub(crate) mnemonic: Mnemonic<'a>,
    pub(crate) operands: Vec<PtxOperand<'a>>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum PtxOperand<'a> {
    /// A register, a label or a number.
    Word(&'a str),
    Not(Box<Self>),
    /// `{a, b}`
    Vector(Vec<Self>),
    /// `value|predicate`
    Pair(Box<[Self; 2]>),
    /// `[base + offset]`
    Address(Vec<Self>),
    /// `[handle, {x, y}]`
    Texel(Box<Self>, Vec<Self>),
}

impl PtxOperand<'_> {
    pub(crate) fn elements(&self) -> &[Self] {
        if let Self::Vector(elements) = self {
            elements
        } else {
            std::slice::from_ref(self)
        }
    }

    /// Its position among the statement's operands, if it is one.
    pub(crate) fn position(&self) -> Option<usize> {
        let Self::Word(word) = self else { return None };
        word.strip_prefix('$')?.parse().ok()
    }

    pub(crate) fn integer(&self) -> Option<i64> {
        let Self::Word(word) = self else { return None };
        let digits = word.trim_start_matches('-').trim_end_matches('U');
        let value = match digits.split_at_checked(2) {
            Some(("0x" | "0X" | "0f" | "0F" | "0d" | "0D", hex)) => u64::from_str_radix(hex, 16),
            Some(("0b" | "0B", binary)) => u64::from_str_radix(binary, 2),
            _ => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
        };
        value.ok().map(|value| {
            if word.starts_with('-') {
                (value as i64).wrapping_neg()
            } else {
                value as i64
            }
        })
    }
}

struct PtxParser<'a> {
    rest: &'a str,
}

pub(crate) fn parse(text: &str) -> Option<Vec<Statement<'_>>> {
    let mut parser = PtxParser { rest: text };
    let mut statements = Vec::new();
    while parser.peek().is_some() {
        if !parser.eat(';') {
            statements.push(parser.statement()?);
        }
    }
    Some(statements)
}

impl<'a> PtxParser<'a> {
    fn peek(&mut self) -> Option<char> {
        loop {
            self.rest = self.rest.trim_start();
            let comment = [("//", "\n"), ("/*", "*/")]
                .into_iter()
                .find(|(start, _)| self.rest.starts_with(start));
            let Some((_, end)) = comment else {
                return self.rest.chars().next();
            };
            self.rest = self.rest.split_once(end).map_or("", |(_, rest)| rest);
        }
    }

    fn eat(&mut self, sign: char) -> bool {
        if self.peek() != Some(sign) {
            return false;
        }
        self.rest = &self.rest[1..];
        true
    }

    fn expect(&mut self, sign: char) -> Option<()> {
        self.eat(sign).then_some(())
    }

    fn word(&mut self) -> Option<&'a str> {
        self.peek();
        let mut end = usize::from(self.rest.starts_with('-'));
        while let Some(length) = word_part(&self.rest[end..]) {
            end += length;
        }
        let (word, rest) = self.rest.split_at(end);
        self.rest = rest;
        (end > 0).then_some(word)
    }

    fn statement(&mut self) -> Option<Statement<'a>> {
        if self.eat('{') {
            return Some(Statement::Open);
        } else if self.eat('}') {
            return Some(Statement::Close);
        }
        let guard = if self.eat('@') {
            Some(self.operand()?)
        } else {
            None
        };
        let word = self.word()?;
        if self.eat(':') {
            return Some(Statement::Label(word));
        } else if word.starts_with(".reg") {
            return self.declaration(word);
        }
        let operands = if matches!(self.peek(), None | Some(';' | '}')) {
            Vec::new()
        } else {
            self.list(',')?
        };
        Some(Statement::Run(Instruction {
            guard,
            mnemonic: Mnemonic::new(word),
            operands,
        }))
    }

    fn declaration(&mut self, first_word: &str) -> Option<Statement<'a>> {
        let mut are_predicates = first_word.ends_with(".pred");
        let mut names = Vec::new();
        while !self.eat(';') {
            let name = self.word()?;
            are_predicates |= name == ".pred";
            if self.eat('<') {
                let count: u8 = self.word()?.parse().ok()?;
                names.extend((0..count).map(|number| format!("{name}{number}")));
                self.expect('>')?;
            } else if !name.starts_with('.') {
                names.push(name.into());
            }
            self.eat(',');
        }
        Some(Statement::Declare {
            names,
            are_predicates,
        })
    }

    fn list(&mut self, separator: char) -> Option<Vec<PtxOperand<'a>>> {
        let mut operands = vec![self.operand()?];
        while self.eat(separator) {
            operands.push(self.operand()?);
        }
        Some(operands)
    }

    fn operand(&mut self) -> Option<PtxOperand<'a>> {
        let first = if self.eat('!') {
            PtxOperand::Not(self.operand()?.into())
        } else if self.eat('{') {
            let elements = self.list(',')?;
            self.expect('}')?;
            PtxOperand::Vector(elements)
        } else if self.eat('[') {
            let address = self.address()?;
            self.expect(']')?;
            address
        } else {
            PtxOperand::Word(self.word()?)
        };
        Some(if self.eat('|') {
            PtxOperand::Pair([first, self.operand()?].into())
        } else {
            first
        })
    }

    fn address(&mut self) -> Option<PtxOperand<'a>> {
        let mut terms = self.list('+')?;
        if self.eat(',') {
            return Some(PtxOperand::Texel(
                terms.pop()?.into(),
                self.operand()?.elements().to_vec(),
            ));
        } else if self.peek() == Some('-') {
            terms.push(self.operand()?);
        }
        Some(PtxOperand::Address(terms))
    }
}

/// The length of the piece of a word that `text` starts with.
fn word_part(text: &str) -> Option<usize> {
    let plain = text.starts_with(|it: char| it.is_ascii_alphanumeric() || "_.%$".contains(it));
    ["${:uid}", "::"]
        .into_iter()
        .find(|part| text.starts_with(part))
        .map(str::len)
        .or(plain.then_some(1))
}
