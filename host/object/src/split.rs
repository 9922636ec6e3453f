//! Cuts a stream of JSON into the objects at one depth, so that no more than one is held at a time.

use std::string::FromUtf8Error;

const MAX_RESERVED: usize = 64 * 1024;

#[derive(Default)]
pub struct Splitter {
    /// The brackets that are open around the objects to cut out.
    within: &'static [u8],
    open: Vec<u8>,
    /// Brackets open inside the current object.
    depth: usize,
    in_string: bool,
    escaped: bool,
    item: Vec<u8>,
    /// The next object is probably about as long as the last.
    last_length: usize,
    rest: Vec<u8>,
}

impl Splitter {
    /// For the items of a list.
    pub fn items() -> Self {
        Self { within: b"{[", ..Self::default() }
    }

    /// For the events of a watch.
    pub fn documents() -> Self {
        Self::default()
    }

    /// Consumes `input` up to the end of the next object.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<String>, FromUtf8Error> {
        while self.depth == 0 {
            let Some((&byte, tail)) = input.split_first() else { return Ok(None) };
            let structural = self.is_structural(byte);
            if structural && byte == b'{' && self.open == self.within {
                self.depth = 1;
                self.item.reserve(self.last_length.min(MAX_RESERVED) / 8 * 9);
                self.item.push(byte);
            } else if !self.within.is_empty() {
                self.keep(byte, structural);
            }
            *input = tail;
        }
        let mut taken = 0;
        while self.depth > 0 {
            if self.in_string && !self.escaped {
                taken += memchr::memchr2(b'"', b'\\', &input[taken..]).unwrap_or(input.len() - taken);
            }
            let Some(&byte) = input.get(taken) else { break };
            match (self.is_structural(byte), byte) {
                (true, b'{' | b'[') => self.depth += 1,
                (true, b'}' | b']') => self.depth -= 1,
                _ => {}
            }
            taken += 1;
        }
        self.item.extend(&input[..taken]);
        *input = &input[taken..];
        if self.depth > 0 {
            return Ok(None);
        }
        self.last_length = self.item.len();
        String::from_utf8(std::mem::take(&mut self.item)).map(Some)
    }

    /// The bytes that it holds, which the caller must bound.
    pub fn held(&self) -> usize {
        self.item.len() + self.rest.len()
    }

    fn is_structural(&mut self, byte: u8) -> bool {
        let was_in_string = self.in_string;
        match byte {
            _ if self.escaped => self.escaped = false,
            b'\\' => self.escaped = self.in_string,
            b'"' => self.in_string = !self.in_string,
            _ => {}
        }
        !was_in_string
    }

    fn keep(&mut self, byte: u8, structural: bool) {
        match byte {
            b',' if structural && self.open == self.within => return,
            b'{' | b'[' if structural => self.open.push(byte),
            b'}' | b']' if structural => drop(self.open.pop()),
            _ => {}
        }
        self.rest.push(byte);
    }

    /// The list without its items. It is not valid JSON if the stream was cut short.
    pub fn rest(&self) -> &[u8] {
        &self.rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(mut splitter: Splitter, text: &str, size: usize) -> (Vec<String>, String) {
        let mut items = Vec::new();
        for mut piece in text.as_bytes().chunks(size) {
            while let Some(item) = splitter.next(&mut piece).unwrap() {
                items.push(item);
            }
        }
        (items, String::from_utf8_lossy(splitter.rest()).into_owned())
    }

    #[test]
    fn items_come_out_whole_wherever_the_pieces_end() {
        let items = [r#"{"a":"}\"]{\\","b":[{"ü":{}}]}"#, "{}"];
        let list = format!(r#"{{"kind":"[{{","metadata":{{"continue":"x"}},"items":[{},{}]}}"#, items[0], items[1]);
        for size in 1..list.len() {
            let (found, rest) = split(Splitter::items(), &list, size);
            assert_eq!(found, items);
            assert_eq!(rest, r#"{"kind":"[{","metadata":{"continue":"x"},"items":[]}"#);
            assert_eq!(split(Splitter::documents(), &items.join("\n"), size).0, items);
        }
    }
}
