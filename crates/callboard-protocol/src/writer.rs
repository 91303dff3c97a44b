//! Writing a JSON object member by member, so that a revision's fields are plain `if`s.

use serde::Serialize;

/// Appends the members of one JSON object to a buffer. Keys are written as they are.
pub struct ObjectWriter<'a> {
    out: &'a mut Vec<u8>,
    is_empty: bool,
}

impl ObjectWriter<'_> {
    /// Appends to `out` the object whose members `members` writes.
    #[inline]
    pub fn write(out: &mut Vec<u8>, members: impl FnOnce(&mut ObjectWriter<'_>)) {
        out.push(b'{');
        members(&mut ObjectWriter { out, is_empty: true });
        out.push(b'}');
    }

    /// Writes plain data: a value whose serialization cannot fail.
    #[inline]
    pub fn value(&mut self, key: &'static str, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(self.key(key), value).expect("wire types have string keys");
    }

    /// Writes a value if there is one.
    #[inline]
    pub fn optional(&mut self, key: &'static str, value: Option<&impl Serialize>) {
        if let Some(value) = value {
            self.value(key, value);
        }
    }

    /// Writes a time in milliseconds, up to the largest integer that every parser reads exactly.
    pub fn milliseconds(&mut self, key: &'static str, time: std::time::Duration) {
        self.value(key, &(time.as_millis().min((1 << 53) - 1) as u64));
    }

    /// Writes a string that may be long.
    pub fn text(&mut self, key: &'static str, text: &str) {
        /// Below this, setting up the vector code costs more than it saves.
        const SHORT: usize = 32;
        if text.len() < SHORT {
            return self.value(key, text);
        }
        json_escape_simd::escape_into(text, self.key(key));
    }

    /// Writes JSON that is already serialized.
    #[inline]
    pub fn raw(&mut self, key: &'static str, json: impl AsRef<[u8]>) {
        self.key(key).extend_from_slice(json.as_ref());
    }

    /// Writes a nested object.
    #[inline]
    pub fn object(&mut self, key: &'static str, members: impl FnOnce(&mut ObjectWriter<'_>)) {
        ObjectWriter::write(self.key(key), members);
    }

    /// Writes an array with an object for each item.
    pub fn objects<T>(
        &mut self,
        key: &'static str,
        items: impl IntoIterator<Item = T>,
        mut members: impl FnMut(T, &mut ObjectWriter<'_>),
    ) {
        let out = self.key(key);
        out.push(b'[');
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            ObjectWriter::write(out, |object| members(item, object));
        }
        out.push(b']');
    }

    /// Writes an array of items that are already serialized.
    pub fn raw_items<'a>(
        &mut self,
        key: &'static str,
        items: impl Iterator<Item = &'a str> + Clone,
    ) {
        let out = self.key(key);
        out.reserve(items.clone().map(|item| item.len() + 1).sum::<usize>() + 256);
        out.push(b'[');
        for (index, item) in items.enumerate() {
            if index > 0 {
                out.push(b',');
            }
            out.extend_from_slice(item.as_bytes());
        }
        out.push(b']');
    }

    /// Writes all the members of an object that is already serialized.
    pub fn splice(&mut self, object: &str) {
        let members = object.trim().strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        if let Some(members) = members.map(str::trim).filter(|members| !members.is_empty()) {
            self.separate();
            self.out.extend_from_slice(members.as_bytes());
        }
    }

    #[inline]
    fn separate(&mut self) {
        if !std::mem::take(&mut self.is_empty) {
            self.out.push(b',');
        }
    }

    #[inline]
    fn key(&mut self, key: &'static str) -> &mut Vec<u8> {
        self.separate();
        self.out.push(b'"');
        self.out.extend_from_slice(key.as_bytes());
        self.out.extend_from_slice(b"\":");
        self.out
    }
}
