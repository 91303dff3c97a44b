//! Changing some entries of a JSON list or object, with no copy unless one does change.

use callboard_protocol::Node;

pub(crate) struct Rewrite<'a> {
    json: &'a str,
    /// How much of it stands as it is, while nothing has changed.
    unchanged: usize,
    copy: Option<String>,
}

impl<'a> Rewrite<'a> {
    pub(crate) fn of(container: Node<'a>) -> Self {
        Self { json: container.json(), unchanged: 1, copy: None }
    }

    /// Takes the next entry, with `new` in place of its value if that is given.
    pub(crate) fn push(&mut self, key: Option<Node<'_>>, value: Node<'_>, new: Option<&str>) {
        let value = value.json();
        if self.copy.is_none() && new.is_none() {
            self.unchanged = value.as_ptr().addr() + value.len() - self.json.as_ptr().addr();
            return;
        }
        let copy = self.copy();
        copy.extend((copy.len() > 1).then_some(','));
        copy.extend(key.into_iter().flat_map(|key| [key.json(), ":"]));
        copy.push_str(new.unwrap_or(value));
    }

    /// Leaves out the next entry.
    pub(crate) fn skip(&mut self) {
        self.copy();
    }

    pub(crate) fn finish(self) -> Option<String> {
        self.copy.map(|copy| copy + if self.json.starts_with('[') { "]" } else { "}" })
    }

    fn copy(&mut self) -> &mut String {
        self.copy.get_or_insert_with(|| self.json[..self.unchanged].into())
    }
}
