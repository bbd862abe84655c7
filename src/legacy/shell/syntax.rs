//! Splits a script into simple commands. Whatever would have to be run to be understood is refused.
//! shlex does not tell `'$A'` from `"$A"`.

use std::iter::Peekable;
use std::str::Chars;

/// How deep `${A:-${B:-...}}` may go.
const MAX_NESTING: usize = 8;

#[derive(Debug, Default)]
pub struct Command {
    pub line: usize,
    pub words: Vec<Word>,
    /// It follows `&&`.
    pub needs_success: bool,
    /// The files to which its output goes.
    pub outputs: Vec<Word>,
}

pub type Word = Vec<Part>;

#[derive(Clone, Debug)]
pub enum Part {
    Text { text: String, quoted: bool },
    Variable { name: String, fallback: Option<Fallback>, quoted: bool },
}

/// `${NAME-word}`, and its forms with `:` and `=`.
#[derive(Clone, Debug)]
pub struct Fallback {
    pub if_empty: bool,
    pub assigns: bool,
    pub word: Word,
}

pub fn too_clever(what: &str) -> String {
    format!("the script is too clever to read, as it uses {what}; give etcd its flags without that")
}

pub fn parse(script: &str) -> Result<Vec<Command>, String> {
    let mut lexer = Lexer { chars: script.chars().peekable(), line: 1 };
    lexer.commands().map_err(|why| format!("line {}: {why}", lexer.line))
}

struct Lexer<'a> {
    chars: Peekable<Chars<'a>>,
    line: usize,
}

fn push_text(word: &mut Word, c: char, quoted: bool) {
    match word.last_mut() {
        Some(Part::Text { text, quoted: was_quoted }) if *was_quoted == quoted => text.push(c),
        Some(Part::Text { .. } | Part::Variable { .. }) | None => word.push(Part::Text { text: c.into(), quoted }),
    }
}

impl Lexer<'_> {
    fn next(&mut self) -> Option<char> {
        let c = self.chars.next()?;
        self.line += usize::from(c == '\n');
        Some(c)
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.chars.peek() == Some(&wanted) && self.next().is_some()
    }

    fn skip_blanks(&mut self) {
        loop {
            let mut ahead = self.chars.clone();
            match (ahead.next(), ahead.next()) {
                (Some(' ' | '\t'), _) => drop(self.next()),
                (Some('\\'), Some('\n') | None) => drop((self.next(), self.next())),
                _ => return,
            }
        }
    }

    fn commands(&mut self) -> Result<Vec<Command>, String> {
        let (mut commands, mut current) = (Vec::new(), Command::default());
        loop {
            self.skip_blanks();
            match self.chars.peek().copied() {
                None => break,
                Some('#') => while self.chars.next_if(|c| *c != '\n').is_some() {},
                Some(end @ ('\n' | ';' | '&')) => {
                    self.next();
                    if end == '&' && self.chars.peek() == Some(&'>') {
                        continue;
                    }
                    if end == '&' && !self.eat('&') {
                        return Err(too_clever("a background job"));
                    }
                    if !current.words.is_empty() {
                        commands.push(current);
                        current = Command { needs_success: end == '&', ..Command::default() };
                    }
                }
                Some('>') => self.redirection(&mut current)?,
                Some('|') => return Err(too_clever("`|`")),
                Some('<') => return Err(too_clever("`<`")),
                Some('(' | ')') => return Err(too_clever("a subshell or a function")),
                Some(_) => {
                    if current.words.is_empty() {
                        current.line = self.line;
                    }
                    let word = self.plain_word()?;
                    let is_stream =
                        matches!(&word[..], [Part::Text { text, quoted: false }] if text == "1" || text == "2");
                    if !(is_stream && self.chars.peek() == Some(&'>')) {
                        current.words.push(word);
                    }
                }
            }
        }
        commands.extend(Some(current).filter(|command| !command.words.is_empty()));
        Ok(commands)
    }

    fn redirection(&mut self, command: &mut Command) -> Result<(), String> {
        while self.eat('>') {}
        let is_stream = self.eat('&');
        self.skip_blanks();
        let target = self.plain_word()?;
        command.outputs.extend((!is_stream).then_some(target));
        Ok(())
    }

    fn plain_word(&mut self) -> Result<Word, String> {
        self.word(" \t\n;&|<>()", false, 0)
    }

    /// Reads up to one of `ends`. `quoted` says that this is within double quotes.
    fn word(&mut self, ends: &str, quoted: bool, nesting: usize) -> Result<Word, String> {
        if nesting > MAX_NESTING {
            return Err(too_clever("deeply nested expansions"));
        }
        let mut word = Word::new();
        while let Some(c) = self.chars.peek().copied().filter(|c| !ends.contains(*c)) {
            self.next();
            match c {
                '`' => return Err(too_clever("a command's output")),
                '$' => self.dollar(&mut word, quoted, nesting)?,
                '\\' => match self.next() {
                    None | Some('\n') => {}
                    Some(c) if quoted && !"$`\"\\".contains(c) => {
                        ['\\', c].into_iter().for_each(|c| push_text(&mut word, c, true))
                    }
                    Some(c) => push_text(&mut word, c, true),
                },
                '\'' if !quoted => {
                    let mut text = String::new();
                    while !self.eat('\'') {
                        text.push(self.next().ok_or("a ' is never closed; close it")?);
                    }
                    word.push(Part::Text { text, quoted: true });
                }
                '"' => {
                    let inner = self.word("\"", true, nesting + 1)?;
                    if !self.eat('"') {
                        return Err("a \" is never closed; close it".into());
                    }
                    word.extend(inner.is_empty().then(|| Part::Text { text: String::new(), quoted: true }));
                    word.extend(inner);
                }
                c => push_text(&mut word, c, quoted),
            }
        }
        Ok(word)
    }

    fn name(&mut self) -> String {
        match self.chars.next_if(|c| c.is_ascii_digit() || "@*".contains(*c)) {
            Some(special) => special.into(),
            None => std::iter::from_fn(|| self.chars.next_if(|c| c.is_ascii_alphanumeric() || *c == '_')).collect(),
        }
    }

    fn dollar(&mut self, word: &mut Word, quoted: bool, nesting: usize) -> Result<(), String> {
        let is_braced = self.eat('{');
        let name = self.name();
        if name.is_empty() {
            match self.chars.peek() {
                Some('(') => {
                    return Err(too_clever("a command's output or a variable that nothing defines, in `$(...)`"));
                }
                Some(c) if is_braced || "$?!#-".contains(*c) || !quoted && "'\"".contains(*c) => {
                    return Err(too_clever(&format!("`${}{c}`", if is_braced { "{" } else { "" })));
                }
                Some(_) | None => push_text(word, '$', quoted),
            }
            return Ok(());
        }
        let mut fallback = None;
        if is_braced && !self.eat('}') {
            let if_empty = self.eat(':');
            let operator = self.next().filter(|c| "-=?".contains(*c));
            let operator = operator.ok_or_else(|| too_clever(&format!("an operation on ${{{name}}}")))?;
            let word = self.word("}", quoted, nesting + 1)?;
            if !self.eat('}') {
                return Err("a ${ is never closed; close it".into());
            }
            // `?` only words the error for an unset variable, which is refused anyway.
            fallback = (operator != '?').then_some(Fallback { if_empty, assigns: operator == '=', word });
        }
        word.push(Part::Variable { name, fallback, quoted });
        Ok(())
    }
}
