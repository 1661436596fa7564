//! Text for a terminal. All of it passes through here, so all of it is escaped, wrapped and
//! coloured alike.

use super::escape;

use anstyle::{AnsiColor, Style};
use comfy_table::{Attribute, CellAlignment, Color, Table, presets};

/// Where text is going.
#[derive(Debug, Clone, Copy)]
pub struct Screen {
    /// In columns.
    pub width: usize,
    pub colour: bool,
}

/// What a piece of text means. Colour only ever repeats what the words say.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    /// A fast link, or a check that passed.
    Good,
    /// A short way over PCIe, or something worth a glance.
    Near,
    Caution,
    Bad,
}

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Near => AnsiColor::Cyan.on_default(),
            Self::Caution => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        }
    }
}

/// One cell of a table.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cell {
    text: String,
    tone: Tone,
    right: bool,
}

impl Cell {
    /// A cell whose text has a meaning that colour can show.
    pub fn toned(text: impl AsRef<str>, tone: Tone) -> Self {
        Self {
            text: escape::terminal(text.as_ref()).into_owned(),
            tone,
            right: false,
        }
    }

    /// Sets it to the right, where figures line up.
    pub fn right(self) -> Self {
        Self {
            right: true,
            ..self
        }
    }

    fn width(&self) -> usize {
        textwrap::core::display_width(&self.text)
    }

    fn build(&self) -> comfy_table::Cell {
        let cell = comfy_table::Cell::new(&self.text);
        let cell = if self.right {
            cell.set_alignment(CellAlignment::Right)
        } else {
            cell
        };
        match self.tone {
            Tone::Plain => cell,
            Tone::Strong => cell.add_attribute(Attribute::Bold),
            Tone::Good => cell.fg(Color::DarkGreen),
            Tone::Near => cell.fg(Color::DarkCyan),
            Tone::Caution => cell.fg(Color::DarkYellow),
            Tone::Bad => cell.fg(Color::DarkRed),
        }
    }
}

impl<S: AsRef<str>> From<S> for Cell {
    fn from(text: S) -> Self {
        Self::toned(text, Tone::Plain)
    }
}

/// The spaces between two columns. The last column's may hang over the screen's edge.
const GUTTER: usize = 2;

/// A report's text in the making.
pub struct Page {
    screen: Screen,
    text: String,
}

impl Page {
    /// An empty page.
    pub fn new(screen: Screen) -> Self {
        Self {
            screen,
            text: String::new(),
        }
    }

    /// The text, which ends in one newline.
    pub fn finish(mut self) -> String {
        self.text.truncate(self.text.trim_end().len());
        self.text + "\n"
    }

    /// One empty line, however often it is asked for.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// A bold line, after an empty one.
    pub fn heading(&mut self, text: &str) {
        self.gap();
        self.wrapped("", Tone::Plain, "", text, Tone::Strong);
    }

    /// Text that wraps at the screen's edge.
    pub fn paragraph(&mut self, text: &str) {
        self.hanging("", Tone::Plain, text);
    }

    /// Wraps `text` in the space to the right of `lead`.
    pub fn hanging(&mut self, lead: &str, tone: Tone, text: &str) {
        let indent = " ".repeat(textwrap::core::display_width(&escape::terminal(lead)));
        self.wrapped(lead, tone, &indent, text, Tone::Plain);
    }

    /// Starts `text` after `lead`, and its later lines after `indent`.
    pub fn item(&mut self, lead: &str, tone: Tone, indent: &str, text: &str) {
        self.wrapped(lead, tone, indent, text, Tone::Plain);
    }

    /// A line to be copied whole, so never wrapped.
    pub fn verbatim(&mut self, text: &str) {
        self.text.push_str(&escape::terminal(text));
        self.text.push('\n');
    }

    /// Names in a column, each with its wrapped text.
    pub fn fields<A: AsRef<str>, B: AsRef<str>>(&mut self, indent: &str, fields: &[(A, B)]) {
        let width = fields
            .iter()
            .map(|(name, _)| name.as_ref().chars().count())
            .max()
            .unwrap_or(0);
        let width = width.min(self.screen.width / 2);
        for (name, text) in fields {
            let lead = format!("{indent}{:width$}  ", name.as_ref());
            self.hanging(&lead, Tone::Plain, text.as_ref());
        }
    }

    /// Writes `lead` and then `text`, each in its tone, with later lines after `indent`.
    fn wrapped(&mut self, lead: &str, lead_tone: Tone, indent: &str, text: &str, tone: Tone) {
        let lead = escape::terminal(lead);
        // Addresses, rule names and commands must survive a copy, so only spaces break lines.
        let options = textwrap::Options::new(self.screen.width)
            .initial_indent(&lead)
            .subsequent_indent(indent)
            .word_separator(textwrap::WordSeparator::AsciiSpace)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false)
            .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit);
        for (number, line) in textwrap::wrap(&escape::terminal(text), options)
            .iter()
            .enumerate()
        {
            let rest = line
                .strip_prefix(&*lead)
                .filter(|rest| number == 0 && !rest.is_empty());
            if rest.is_some() {
                self.paint(&lead, lead_tone);
            }
            self.paint(rest.unwrap_or(line).trim_end(), tone);
            self.text.push('\n');
        }
    }

    fn paint(&mut self, text: &str, tone: Tone) {
        let style = if self.screen.colour {
            tone.style()
        } else {
            Style::new()
        };
        self.text.push_str(&format!("{style}{text}{style:#}"));
    }

    /// A table whose first row is its header. Long cells wrap to fit the screen.
    pub fn table(&mut self, rows: &[Vec<Cell>]) {
        self.draw(
            rows,
            &(0..rows.first().map_or(0, Vec::len)).collect::<Vec<_>>(),
        );
    }

    /// Whether [`Self::matrix`] would need only one block.
    pub fn fits(&self, rows: &[Vec<Cell>]) -> bool {
        column_widths(rows).iter().sum::<usize>() <= self.screen.width + GUTTER
    }

    /// A table too wide for the screen goes on in further blocks, each with the first column.
    /// Blocks end before one of the `sections` (column numbers) where that saves splitting it.
    pub fn matrix(&mut self, rows: &[Vec<Cell>], sections: &[usize]) {
        let widths = column_widths(rows);
        let Some(first) = widths.first() else { return };
        let room = (self.screen.width + GUTTER).saturating_sub(*first);
        let mut start = 1;
        while start < widths.len() {
            let end = end_of_block(&widths, start, room, sections);
            if start > 1 {
                self.gap();
            }
            self.draw(
                rows,
                &std::iter::once(0).chain(start..end).collect::<Vec<_>>(),
            );
            start = end;
        }
    }

    /// Draws these columns. A row that has nothing in them but its name is left out.
    fn draw(&mut self, rows: &[Vec<Cell>], columns: &[usize]) {
        let mut table = Table::new();
        table
            .load_style(presets::NOTHING)
            .force_no_tty()
            .style_text_only();
        table.set_content_arrangement(comfy_table::ContentArrangement::Dynamic);
        table.set_width(u16::try_from(self.screen.width + GUTTER).unwrap_or(u16::MAX));
        if self.screen.colour {
            table.enforce_styling();
        }
        for (number, row) in rows.iter().enumerate() {
            let cells: Vec<_> = columns
                .iter()
                .map(|column| row.get(*column).cloned().unwrap_or_default())
                .collect();
            if cells.iter().skip(1).any(|cell| !cell.text.is_empty()) || columns.len() == 1 {
                let tone = |cell: &Cell| if number == 0 { Tone::Strong } else { cell.tone };
                let built = |cell: Cell| {
                    Cell {
                        tone: tone(&cell),
                        ..cell
                    }
                    .build()
                };
                table.add_row(cells.into_iter().map(built));
            }
        }
        table
            .column_iter_mut()
            .for_each(|column| _ = column.set_padding((0, GUTTER as u16)));
        self.text.push_str(&table.trim_fmt());
        self.text.push('\n');
    }
}

/// Where the block of columns from `start` ends, with `room` for their `widths`.
fn end_of_block(widths: &[usize], start: usize, room: usize, sections: &[usize]) -> usize {
    let fits = |end: &usize| widths[start..*end].iter().sum::<usize>() <= room;
    let ends = (start + 1..=widths.len()).take_while(fits);
    let most = ends.last().unwrap_or(start + 1);
    if most == widths.len() {
        return most;
    }
    let sections = || sections.iter().copied();
    let within = sections().filter(|end| (start + 1..=most).contains(end));
    if let Some(boundary) = within.max() {
        return boundary;
    }
    // Blocks of even size read better than a full one and a stub.
    let stop = sections().find(|end| *end > most).unwrap_or(widths.len());
    let blocks = (stop - start).div_ceil(most - start);
    start + (stop - start).div_ceil(blocks)
}

/// The width of each column, with its gutter.
fn column_widths(rows: &[Vec<Cell>]) -> Vec<usize> {
    let width = |column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(Cell::width)
            .max()
    };
    (0..rows.first().map_or(0, Vec::len))
        .map(|column| width(column).unwrap_or(0) + GUTTER)
        .collect()
}
