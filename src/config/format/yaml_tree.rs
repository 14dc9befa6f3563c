//! YAML's events as trees, refusing those that would be too deep or too large to walk.
//!
//! This is the only file that names `granit_parser`. `saphyr-parser` and `yaml-rust2` refuse the
//! loose indentation of quoted and bracketed values that Spring accepts.

use std::{collections::HashMap, rc::Rc};

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Span, StrInput};

use super::{MAX_NESTING, Size, SizeBudget, syntax_error, too_deep};
use crate::config::{Diagnostic, entry::Location};

pub(super) struct Node {
    pub(super) shape: NodeShape,
    pub(super) line: usize,
    /// Its size with its aliases written out.
    size: Size,
    height: usize,
}

pub(super) enum NodeShape {
    Scalar {
        text: String,
        plain: bool,
        one_line: bool,
    },
    List(Vec<Rc<Node>>),
    /// Keys and values, in turn.
    Map(Vec<Rc<Node>>),
    Alias(Rc<Node>),
}

pub(super) struct Trees<'a> {
    text: &'a str,
    file: &'a Location,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Rc<Node>>,
    budget: SizeBudget,
}

impl<'a> Trees<'a> {
    pub(super) fn new(text: &'a str, file: &'a Location) -> Self {
        Self {
            text,
            file,
            // Joining files leaves a byte-order mark in the middle.
            parser: Parser::new_from_str_with_options(
                text,
                granit_parser::options! { bom_inside_document_as_content: true },
            ),
            anchors: HashMap::new(),
            budget: SizeBudget::default(),
        }
    }

    pub(super) fn next_document(&mut self) -> Result<Option<Rc<Node>>, Diagnostic> {
        while let Some((event, _)) = self.event()? {
            if matches!(event, Event::DocumentStart { .. }) {
                return self.node(0);
            }
        }
        Ok(None)
    }

    fn event(&mut self) -> Result<Option<(Event<'a>, Span)>, Diagnostic> {
        let event = self.parser.next_event().transpose();
        event.map_err(|error| self.syntax_error(&error))
    }

    /// The next node, or `None` at the end of its collection.
    fn node(&mut self, depth: usize) -> Result<Option<Rc<Node>>, Diagnostic> {
        let Some((event, span)) = self.event()? else {
            return Ok(None);
        };
        let line = span.start.line();
        if depth > MAX_NESTING {
            return Err(too_deep(&self.file.at(line)));
        }
        let (shape, anchor) = match event {
            Event::Scalar {
                value: text,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let text = match tag {
                    // `profiles: !prod` is meant as text, and to YAML is a tag on nothing.
                    Some(tag) if span.is_empty() && tag.handle() == "!" => tag.original(),
                    _ => text.into_owned(),
                };
                let shape = NodeShape::Scalar {
                    text,
                    plain: matches!(style, ScalarStyle::Plain { .. }),
                    one_line: span.end.line() == line,
                };
                (shape, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } => {
                (NodeShape::List(self.children(depth)?), anchor_id)
            }
            Event::MappingStart { anchor_id, .. } => {
                (NodeShape::Map(self.children(depth)?), anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                (NodeShape::Alias(self.anchored(anchor_id, depth, line)?), 0)
            }
            _ => return Ok(None),
        };
        let (own, children) = match &shape {
            NodeShape::Scalar { text, .. } => (Size::of(text), &[][..]),
            NodeShape::List(children) | NodeShape::Map(children) => (Size::of(""), &children[..]),
            NodeShape::Alias(target) => (Size::default(), std::slice::from_ref(target)),
        };
        self.budget.spend(own, &self.file.at(line))?;
        let node = Rc::new(Node {
            size: own + children.iter().map(|c| c.size).sum(),
            height: children.iter().map(|c| c.height + 1).max().unwrap_or(0),
            shape,
            line,
        });
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn children(&mut self, depth: usize) -> Result<Vec<Rc<Node>>, Diagnostic> {
        std::iter::from_fn(|| self.node(depth + 1).transpose()).collect()
    }

    fn anchored(
        &mut self,
        anchor: usize,
        depth: usize,
        line: usize,
    ) -> Result<Rc<Node>, Diagnostic> {
        let place = self.file.at(line);
        let target = self.anchors.get(&anchor);
        let target = target
            .ok_or_else(|| Diagnostic::error(&place, "has an alias inside its own anchor"))?;
        self.budget.spend(target.size, &place)?;
        if depth + target.height > MAX_NESTING {
            Err(too_deep(&place))
        } else {
            Ok(target.clone())
        }
    }

    fn syntax_error(&self, error: &ScanError) -> Diagnostic {
        let (line, column) = (error.marker().line(), error.marker().col());
        let place = self.file.at(line);
        let written = self
            .text
            .lines()
            .nth(line.saturating_sub(1))
            .unwrap_or_default();
        let rest: String = written.chars().skip(column).collect();
        let cause = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return too_deep(&place),
            // The parser's own message shows the character, which may begin a password.
            ErrorKind::UnexpectedCharacter { .. } => {
                "a value that begins with a reserved character must be in quotes"
            }
            ErrorKind::SimpleKeyExpected | ErrorKind::MappingValueNotAllowed => {
                "each key here and just above needs a colon and a space after it, and a value that holds those two needs quotes"
            }
            ErrorKind::CommentNotSeparated => "a comment needs a space before its `#`",
            _ => &error.info(),
        };
        let message = format!("is not valid YAML at column {}: {cause}", column + 1);
        syntax_error(&place, written, &rest, &message)
    }
}
