//! YAML as Spring reads it: several documents, merge keys, and nested keys joined by dots.

use std::{collections::HashSet, mem};

use super::{
    Flattened, ODD_SPACES, Step, bare_name,
    yaml_tree::{Node, NodeShape, Trees},
};
use crate::config::{
    Diagnostic,
    entry::{Document, Location},
};

pub(super) fn parse(text: &str, file: &Location) -> Result<Vec<Document>, Diagnostic> {
    // The parser refuses these even in a comment, where text in another encoding can produce them.
    let is_unprintable = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t') || matches!(c, '\u{fffe}' | '\u{ffff}')
    };
    let text = text.replace(is_unprintable, "\u{fffd}");
    let (mut trees, mut flat) = (Trees::new(&text, file), Flattened::default());
    let mut documents = Vec::new();
    while let Some(root) = trees.next_document()? {
        match &root.shape {
            NodeShape::Map(_) => {
                YamlFile(file).flatten(&root, root.line, false, &mut flat)?;
                documents.push(mem::take(&mut flat.entries));
            }
            NodeShape::Scalar { text, .. } if is_null(text) => {}
            _ => {
                return Err(Diagnostic::error(
                    &file.at(root.line),
                    "is not a YAML mapping; write `name: value`, with a space after the colon",
                ));
            }
        }
    }
    Ok(documents)
}

fn is_null(plain: &str) -> bool {
    matches!(plain, "" | "~" | "null" | "Null" | "NULL")
}

/// Spring's parser follows YAML 1.1, where `010` is eight.
fn is_octal(plain: &str) -> bool {
    plain.starts_with('0') && u64::from_str_radix(plain, 8).is_ok_and(|number| number > 7)
}

struct YamlMember<'a> {
    key: &'a str,
    line: usize,
    value: &'a Node,
    aliased: bool,
}

struct YamlFile<'a>(&'a Location);

impl YamlFile<'_> {
    fn flatten(
        &self,
        node: &Node,
        line: usize,
        aliased: bool,
        flat: &mut Flattened,
    ) -> Result<(), Diagnostic> {
        match &node.shape {
            NodeShape::Alias(target) => self.flatten(target, line, true, flat),
            NodeShape::Scalar {
                text,
                plain,
                one_line,
            } => {
                let value = (!(*plain && is_null(text))).then_some(&**text);
                let entry = flat.leaf(value, self.0.at(line))?;
                entry.quotable = *one_line && !aliased;
                entry.octal = *plain && is_octal(text);
                Ok(())
            }
            NodeShape::List(children) | NodeShape::Map(children) if children.is_empty() => {
                flat.leaf(None, self.0.at(line)).map(drop)
            }
            NodeShape::List(items) => items.iter().enumerate().try_for_each(|(index, item)| {
                flat.under(Step::Index(index), |flat| {
                    self.flatten(item, item.line, aliased, flat)
                })
            }),
            NodeShape::Map(_) => {
                let mut members = Vec::new();
                self.gather(node, aliased, &mut HashSet::new(), &mut members)?;
                members.into_iter().try_for_each(|member| {
                    flat.under(Step::Key(member.key), |flat| {
                        self.flatten(member.value, member.line, member.aliased, flat)
                    })
                })
            }
        }
    }

    /// Adds a mapping's members whose keys are not `taken`: its own, then those that `<<` brings.
    fn gather<'n>(
        &self,
        node: &'n Node,
        aliased: bool,
        taken: &mut HashSet<&'n str>,
        members: &mut Vec<YamlMember<'n>>,
    ) -> Result<(), Diagnostic> {
        let children = match &node.shape {
            NodeShape::Map(children) => children,
            NodeShape::Alias(target) => return self.gather(target, true, taken, members),
            NodeShape::List(maps) => {
                return maps
                    .iter()
                    .try_for_each(|map| self.gather(map, aliased, taken, members));
            }
            NodeShape::Scalar { .. } => {
                let message = "is merged with `<<`, but is not a mapping";
                return Err(Diagnostic::error(&self.0.at(node.line), message));
            }
        };
        let (first_own, mut merged) = (members.len(), Vec::new());
        for [key, value] in children.as_chunks().0 {
            match self.key(key)? {
                "<<" => merged.push(value),
                name if taken.contains(name) => {}
                name => members.push(YamlMember {
                    key: name,
                    line: key.line,
                    value,
                    aliased,
                }),
            }
        }
        taken.extend(members[first_own..].iter().map(|member| member.key));
        merged
            .into_iter()
            .try_for_each(|map| self.gather(map, aliased, taken, members))
    }

    fn key<'n>(&self, key: &'n Node) -> Result<&'n str, Diagnostic> {
        match &key.shape {
            NodeShape::Scalar { text, plain, .. }
                if *plain && text.starts_with(char::is_whitespace) =>
            {
                Err(Diagnostic::error(&self.0.at(key.line), ODD_SPACES))
            }
            NodeShape::Scalar { text, .. } => Ok(bare_name(text)),
            // Names are shown in messages, and an alias could make one of a password.
            _ => Ok("?"),
        }
    }
}
