//! Conditions on profiles, such as `prod & !eu`.

/// How deeply brackets may nest.
const MAX_DEPTH: usize = 32;

/// Whether `condition` holds, or `None` if it is not a condition.
pub(super) fn holds(condition: &str, is_active: &dyn Fn(&str) -> bool) -> Option<bool> {
    let mut reader = ConditionParser {
        rest: condition,
        is_active,
    };
    reader.operands(0).filter(|_| reader.rest.is_empty())
}

struct ConditionParser<'a> {
    rest: &'a str,
    is_active: &'a dyn Fn(&str) -> bool,
}

impl ConditionParser<'_> {
    /// Takes operands joined by `&`, or by `|`. As in Spring, a mix needs brackets.
    fn operands(&mut self, depth: usize) -> Option<bool> {
        let mut value = self.operand(depth)?;
        let operator = if self.rest.starts_with('&') { '&' } else { '|' };
        while self.take(operator) {
            let next = self.operand(depth)?;
            value = if operator == '&' {
                value && next
            } else {
                value || next
            };
        }
        Some(value)
    }

    fn operand(&mut self, depth: usize) -> Option<bool> {
        if depth > MAX_DEPTH {
            None
        } else if self.take('!') {
            self.operand(depth + 1).map(|value| !value)
        } else if self.take('(') {
            self.operands(depth + 1).filter(|_| self.take(')'))
        } else {
            let end = self.rest.find(['!', '&', '|', '(', ')']);
            let name;
            (name, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
            (!name.is_empty()).then(|| (self.is_active)(name.trim_end()))
        }
    }

    /// Takes `symbol`, and the spaces after it, if it comes next.
    fn take(&mut self, symbol: char) -> bool {
        let after = self.rest.strip_prefix(symbol).map(str::trim_start);
        after.map(|after| self.rest = after).is_some()
    }
}
