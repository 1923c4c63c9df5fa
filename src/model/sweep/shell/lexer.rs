//! Reads a line as bash and dash do, as far as it takes to know what each placeholder stands in.
//! Where the two differ, or the line is past this reading, it gives up and guards all that follows.
//! A full parser would not serve: it takes only UTF-8, and this runs for every member.

use std::ops::Range;

use super::commands::{self, ARITHMETIC, NESTED_SHELL, Role};
use super::{Admits, Guard, Place, Quoting, ends_in_variable, is_name};

const DEEPEST: usize = 16;
/// A command may follow each.
const KEYWORDS: &[&[u8]] = &[b"!", b"{", b"do", b"elif", b"else", b"if", b"then", b"until", b"while"];
/// bash reads what is assigned to these as arithmetic.
const INTEGERS: &[&[u8]] = &[b"RANDOM=", b"SRANDOM=", b"SECONDS=", b"OPTIND="];

const UNKNOWN: Guard = Guard::new("after shell syntax that bgctl cannot follow", Admits::Plain);
const BACKTICKS: Guard = Guard::new("in backticks (write $(…))", Admits::Plain);
const COMMENT: Guard = Guard::new("in a comment", Admits::Plain);
const ESCAPES: Guard = Guard::new("in $'…'", Admits::Plain);
const DEFAULT: Guard = Guard::new("in ${…}", Admits::Plain);
const EXPANSION: Guard = Guard::new("in ${…}", Admits::Name);
const SUBSCRIPT: Guard = Guard::new("in a subscript", Admits::Name);
const DOCUMENT: Guard = Guard::new("in a here-document", Admits::Plain);
const DELIMITER: Guard = Guard::new("in the end marker of a here-document", Admits::Nothing);
const RANGE: Guard = Guard::new("in a range of the shell", Admits::Name);
// bash expands the word after `>&` twice.
const DESCRIPTOR: Guard = Guard::new("after >& or <&", Admits::Number);

/// One for each of `spans`, which are the placeholders in their order.
pub fn places(line: &[u8], spans: &[Range<usize>]) -> Vec<Place> {
    let mut lexer = Lexer { line, spans, at: 0, depth: 0, places: Vec::new(), documents: Vec::new() };
    if !spans.is_empty() && lexer.list().is_err() {
        let unread = lexer.places.len()..spans.len();
        lexer.places.resize(spans.len(), Place::default());
        lexer.restrict(unread, UNKNOWN);
    }
    lexer.places
}

struct GaveUp;

type Step<T = ()> = Result<T, GaveUp>;

struct Lexer<'a> {
    line: &'a [u8],
    spans: &'a [Range<usize>],
    at: usize,
    /// How many `$(` are open.
    depth: usize,
    /// Of the placeholders that have been passed.
    places: Vec<Place>,
    /// Their text starts on the next line.
    documents: Vec<Document>,
}

struct Document {
    delimiter: Vec<u8>,
    ignored_indent: &'static [u8],
}

struct Word {
    /// Without quotes.
    text: Vec<u8>,
    /// Indices of its placeholders.
    slots: Range<usize>,
}

/// The simple command that is being read.
#[derive(Default)]
struct Command {
    words: Vec<Word>,
    /// The index of its first placeholder.
    first_slot: usize,
}

impl Command {
    /// `[[` takes `&&`, `<` and parentheses as its own words.
    fn is_open_test(&self) -> bool {
        self.words.first().is_some_and(|word| word.text == b"[[")
            && self.words.last().is_some_and(|word| word.text != b"]]")
    }
}

impl Lexer<'_> {
    fn rest(&self) -> &[u8] {
        &self.line[self.at..]
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.rest().starts_with(text.as_bytes());
        self.at += if is_next { text.len() } else { 0 };
        is_next
    }

    fn is_at_slot(&self) -> bool {
        self.spans.get(self.places.len()).is_some_and(|span| span.start == self.at)
    }

    fn take_slot(&mut self, quoting: Quoting) {
        self.at = self.spans[self.places.len()].end;
        self.places.push(Place { quoting, ..Place::default() });
    }

    fn restrict(&mut self, slots: Range<usize>, guard: Guard) {
        for index in slots {
            self.places[index].restrict(guard, self.line, self.spans[index].start);
        }
    }

    /// Passes over `length` bytes, in which quotes would be of no use to a value.
    fn pass(&mut self, length: usize, guard: Guard) {
        let (end, first) = (self.at + length, self.places.len());
        while self.spans.get(self.places.len()).is_some_and(|span| span.start < end) {
            self.take_slot(Quoting::None);
        }
        self.restrict(first..self.places.len(), guard);
        self.at = self.at.max(end);
    }

    /// Commands, up to the line's end or the `)` of a substitution.
    fn list(&mut self) -> Step {
        let mut command = Command { words: Vec::new(), first_slot: self.places.len() };
        let outcome = self.commands(&mut command);
        if outcome.is_err() {
            // Words that were not reached may decide what becomes of these.
            self.restrict(command.first_slot..self.places.len(), UNKNOWN);
        }
        self.finish(&mut command);
        outcome
    }

    fn commands(&mut self, command: &mut Command) -> Step {
        let mut parentheses = 0;
        loop {
            match *self.rest() {
                [] if self.depth == 0 => return Ok(()),
                [] => return Err(GaveUp),
                [b' ' | b'\t', ..] => self.at += 1,
                [b'\\', b'\n', ..] => self.continuation()?,
                [b'#', ..] => self.pass(self.line_length(), COMMENT),
                [b'(', b'(', ..] if !command.is_open_test() => self.arithmetic()?,
                [b'<' | b'>', b'(', ..] => self.command_word(command)?,
                [b'<' | b'>', ..] | [b'&', b'>', ..] => self.redirection()?,
                [b')', ..] if parentheses == 0 && self.depth > 0 => {
                    self.at += 1;
                    return if self.documents.is_empty() { Ok(()) } else { Err(GaveUp) };
                }
                [separator @ (b'\n' | b';' | b'&' | b'|' | b'(' | b')'), ..] => {
                    self.at += 1;
                    parentheses += i32::from(separator == b'(') - i32::from(separator == b')');
                    if !command.is_open_test() {
                        self.finish(command);
                    }
                    if separator == b'\n' {
                        self.pass_documents()?;
                    }
                }
                [..] => self.command_word(command)?,
            }
        }
    }

    fn command_word(&mut self, command: &mut Command) -> Step {
        let is_first = command.words.is_empty();
        let is_ordinary = !is_first && !command.is_open_test() && command.words[0].text != b"case";
        let start = self.at;
        let word = self.word(if is_ordinary { Quoting::Argument } else { Quoting::Bare })?;
        let source = &self.line[start..self.at];
        let after_name = &source[source.iter().take_while(|&&byte| is_name(byte)).count()..];
        match after_name {
            // The `)` after each of its patterns would seem to close the substitution.
            [] if source == b"case" && self.depth > 0 => return Err(GaveUp),
            [] if matches!(self.rest(), [b'<' | b'>', ..]) && source.iter().all(u8::is_ascii_digit) => {}
            [.., b'='] if self.eat("(") => {
                self.array()?;
                let slots = word.slots.start..self.places.len();
                command.words.extend((!is_first).then_some(Word { slots, ..word }));
            }
            // An extended pattern, or a regular expression.
            _ if self.rest().starts_with(b"(")
                && !self.rest().starts_with(b"()")
                && !KEYWORDS.contains(&source) =>
            {
                return Err(GaveUp);
            }
            _ if !is_first => command.words.push(word),
            [b'=', ..] if INTEGERS.iter().any(|name| source.starts_with(name)) => {
                self.restrict(word.slots, ARITHMETIC)
            }
            [b'=', ..] | [b'+', b'=', ..] => {}
            // bash reads a subscript on across blanks.
            [b'[', ..] if after_name != source && !source.contains(&b']') => return Err(GaveUp),
            [b'[', ..] if after_name != source => self.restrict(word.slots, SUBSCRIPT),
            _ if KEYWORDS.contains(&source) => {}
            _ => command.words.push(word),
        }
        // What follows `time` and `function NAME` starts a command.
        if let [first, ..] = &*command.words
            && (first.text == b"time" || (first.text == b"function" && command.words.len() == 2))
            && !self.rest().trim_ascii_start().starts_with(b"-")
        {
            command.words.clear();
        }
        Ok(())
    }

    /// Guards the arguments that the command gives to a shell, and starts the next.
    fn finish(&mut self, command: &mut Command) {
        let texts: Vec<_> = command.words.iter().map(|word| &*word.text).collect();
        for (word, role) in command.words.iter().zip(commands::roles(&texts)) {
            match role {
                Role::Text => {}
                Role::Script => self.restrict(word.slots.clone(), NESTED_SHELL),
                Role::Guarded(guard) => self.restrict(word.slots.clone(), guard),
            }
        }
        if commands::runs_its_input(&texts) {
            // Any command before it may have written that input.
            self.restrict(0..self.places.len(), NESTED_SHELL);
        }
        *command = Command { words: Vec::new(), first_slot: self.places.len() };
    }

    /// After `name=(`.
    fn array(&mut self) -> Step {
        loop {
            match *self.rest() {
                [b' ' | b'\t', ..] => self.at += 1,
                [b'\n', ..] if self.documents.is_empty() => self.at += 1,
                [b')', ..] => {
                    self.at += 1;
                    return Ok(());
                }
                [] | [b'\n' | b'[' | b'#' | b'(' | b';' | b'&' | b'|' | b'<' | b'>', ..] => {
                    return Err(GaveUp);
                }
                [..] => drop(self.word(Quoting::Bare)?),
            }
        }
    }

    fn redirection(&mut self) -> Step {
        let operators = ["<<<", "<<-", "<<", "<&", "<>", ">&", ">>", ">|", "&>>", "&>", "<", ">"];
        let operator = operators.into_iter().find(|operator| self.eat(operator)).ok_or(GaveUp)?;
        while self.eat(" ") || self.eat("\t") {}
        if self.rest().starts_with(b"#") {
            return Err(GaveUp);
        }
        let target = self.word(Quoting::Argument)?;
        match operator {
            "<<" | "<<-" => {
                self.restrict(target.slots, DELIMITER);
                if self.depth > 0 || target.text.iter().any(|byte| b"$`\\".contains(byte)) {
                    return Err(GaveUp);
                }
                let ignored_indent: &[u8] = if operator == "<<-" { b"\t" } else { b"" };
                self.documents.push(Document { delimiter: target.text, ignored_indent });
            }
            "<&" | ">&" => self.restrict(target.slots, DESCRIPTOR),
            _ => {}
        }
        Ok(())
    }

    fn line_length(&self) -> usize {
        memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len())
    }

    fn pass_documents(&mut self) -> Step {
        if self.depth > 0 && !self.documents.is_empty() {
            return Err(GaveUp);
        }
        for Document { delimiter, ignored_indent } in std::mem::take(&mut self.documents) {
            while !self.rest().is_empty() {
                let line = &self.rest()[..self.line_length()];
                let indent = line.iter().take_while(|byte| ignored_indent.contains(byte)).count();
                let is_last = line[indent..] == delimiter;
                // A line that goes on, or a substitution that does, may hide the end from one of the shells.
                let count = |wanted: u8| line.iter().filter(|&&byte| byte == wanted).count();
                let opens_more =
                    line.contains(&b'$') && (count(b'(') > count(b')') || count(b'{') > count(b'}'));
                if line.ends_with(b"\\") || count(b'`') % 2 == 1 || opens_more {
                    return Err(GaveUp);
                }
                self.pass(line.len(), DOCUMENT);
                self.eat("\n");
                if is_last {
                    break;
                }
            }
        }
        Ok(())
    }

    /// A backslash and a newline vanish, and so could join `$` or `<` to what follows.
    fn continuation(&mut self) -> Step {
        if !self.line[..self.at].last().is_none_or(u8::is_ascii_whitespace) {
            return Err(GaveUp);
        }
        self.at += 2;
        Ok(())
    }

    /// `quoting` is for a placeholder outside quotes, while nothing near it has a meaning.
    fn word(&mut self, mut quoting: Quoting) -> Step<Word> {
        let (mut text, first_slot) = (Vec::new(), self.places.len());
        loop {
            let start = self.at;
            match *self.rest() {
                _ if self.is_at_slot() => self.unquoted_slot(quoting, &text),
                [b'<' | b'>', b'(', ..] => self.substitution()?,
                [] | [b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>', ..] => break,
                [b'\'', ..] => {
                    self.single_quotes(&mut text)?;
                    continue;
                }
                [b'"', ..] => {
                    self.double_quotes(&mut text)?;
                    continue;
                }
                [b'\\', ..] => {
                    self.escape(&mut text)?;
                    continue;
                }
                [b'$', b'\'', ..] => self.escaping_quotes()?,
                [b'$' | b'`', ..] => self.expansion()?,
                [..] => self.at += 1,
            }
            let source = &self.line[start..self.at];
            if matches!(source, b"$" | b"$$" | b"~" | b"{" | b"[") {
                quoting = Quoting::Bare;
            }
            text.extend(source);
        }
        // Digits alone before `>` would be a descriptor.
        if matches!(self.rest(), [b'<' | b'>', ..]) {
            let unquoted =
                self.places[first_slot..].iter_mut().filter(|place| place.quoting == Quoting::Argument);
            unquoted.for_each(|place| place.quoting = Quoting::Bare);
        }
        Ok(Word { text, slots: first_slot..self.places.len() })
    }

    fn unquoted_slot(&mut self, quoting: Quoting, word: &[u8]) {
        let span = &self.spans[self.places.len()];
        let (before, after) = (&self.line[..span.start], &self.line[span.end..]);
        // Quotes would keep `{1..{n}}` from counting.
        if (before.ends_with(b"{") && after.starts_with(b".."))
            || (before.ends_with(b"..") && after.starts_with(b"}") && word.contains(&b'{'))
        {
            self.pass(1, RANGE);
        } else {
            self.take_slot(quoting);
        }
    }

    fn escape(&mut self, text: &mut Vec<u8>) -> Step {
        if self.rest().starts_with(b"\\\n") {
            return self.continuation();
        }
        self.at += 1;
        if self.is_at_slot() {
            self.pass(1, UNKNOWN);
        } else if let Some(&byte) = self.rest().first() {
            text.push(byte);
            self.at += 1;
        }
        Ok(())
    }

    fn single_quotes(&mut self, text: &mut Vec<u8>) -> Step {
        self.at += 1;
        let start = self.at;
        while *self.rest().first().ok_or(GaveUp)? != b'\'' {
            if self.is_at_slot() { self.take_slot(Quoting::Single) } else { self.at += 1 }
        }
        text.extend(&self.line[start..self.at]);
        self.at += 1;
        Ok(())
    }

    fn double_quotes(&mut self, text: &mut Vec<u8>) -> Step {
        self.at += 1;
        let start = self.at;
        loop {
            match *self.rest() {
                _ if self.is_at_slot() && ends_in_variable(&self.line[..self.at]) => {
                    self.take_slot(Quoting::DoubleAfterName);
                }
                _ if self.is_at_slot() => self.take_slot(Quoting::Double),
                [] => return Err(GaveUp),
                [b'"', ..] => break,
                [b'\\', ..] => self.escape(&mut Vec::new())?,
                [b'$' | b'`', ..] => self.expansion()?,
                [..] => self.at += 1,
            }
        }
        text.extend(&self.line[start..self.at]);
        self.at += 1;
        Ok(())
    }

    /// `$'…'`. dash knows no escapes there, and would end it at `\'`.
    fn escaping_quotes(&mut self) -> Step {
        let length = memchr::memchr(b'\'', &self.rest()[2..]).ok_or(GaveUp)? + 3;
        if self.rest()[..length].ends_with(b"\\'") {
            return Err(GaveUp);
        }
        self.pass(length, ESCAPES);
        Ok(())
    }

    /// At `$` or a backtick.
    fn expansion(&mut self) -> Step {
        match *self.rest() {
            [b'`', ..] => self.backticks()?,
            [_, b'(', b'(', ..] => self.arithmetic()?,
            [_, b'(', ..] => self.substitution()?,
            [_, b'{', ..] => self.parameter()?,
            [_, b'[', ..] => return Err(GaveUp),
            [_, b'$', ..] => self.at += 2,
            [..] => self.at += 1,
        }
        Ok(())
    }

    /// At `$(`, `<(` or `>(`.
    fn substitution(&mut self) -> Step {
        if self.depth == DEEPEST {
            return Err(GaveUp);
        }
        self.at += 2;
        self.depth += 1;
        self.list()?;
        self.depth -= 1;
        Ok(())
    }

    fn backticks(&mut self) -> Step {
        let mut length = 1;
        loop {
            match self.rest().get(length).ok_or(GaveUp)? {
                b'`' => break,
                b'\\' => length += 2,
                _ => length += 1,
            }
        }
        self.pass(length + 1, BACKTICKS);
        Ok(())
    }

    /// At `$((` or `((`.
    fn arithmetic(&mut self) -> Step {
        let length = self.bracketed(b'(', b')')?;
        let source = &self.rest()[..length];
        // dash takes `((` for two subshells, in which these start a here-document and a comment.
        let has_shell_syntax = source.contains(&b'#') || source.windows(2).any(|pair| pair == b"<<");
        if !source.ends_with(b"))") || (source.starts_with(b"((") && has_shell_syntax) {
            return Err(GaveUp);
        }
        self.pass(length, ARITHMETIC);
        Ok(())
    }

    /// At `${`.
    fn parameter(&mut self) -> Step {
        let length = self.bracketed(b'{', b'}')?;
        let inside = &self.rest()[2..length];
        let guard = match inside[inside.iter().take_while(|&&byte| is_name(byte)).count()..] {
            // Commands, since bash 5.3.
            [b' ' | b'\t' | b'\n' | b'|', ..] => return Err(GaveUp),
            _ if inside.contains(&b'(') => return Err(GaveUp),
            [b':', b'-' | b'=' | b'+', ..] => DEFAULT,
            [..] => EXPANSION,
        };
        self.pass(length, guard);
        Ok(())
    }

    /// The length up to the bracket that closes the first one, if no quote or escape may hide it.
    fn bracketed(&self, open: u8, close: u8) -> Step<usize> {
        let mut depth = 0;
        for (index, &byte) in self.rest().iter().enumerate() {
            match byte {
                b'\'' | b'"' | b'`' | b'\\' => break,
                _ if byte == open => depth += 1,
                _ if byte == close && depth == 1 => return Ok(index + 1),
                _ if byte == close => depth -= 1,
                _ => {}
            }
        }
        Err(GaveUp)
    }
}
