//! Results for people and for programs.

use anyhow::Result;
use comfy_table::{Table, presets};
use serde::Serialize;

use crate::settings::yaml;

#[derive(clap::Args)]
pub struct Output {
    /// Print for a program instead of for a reader
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
}

impl Output {
    pub fn is_for_a_reader(&self) -> bool {
        self.output.is_none()
    }

    pub fn print<T: Serialize>(&self, result: &T, describe: impl FnOnce(&T) -> String) -> Result<()> {
        super::print(&match self.output {
            Some(Format::Json) => serde_json::to_string_pretty(result)? + "\n",
            Some(Format::Yaml) => yaml::to_string(result)?,
            None => describe(result),
        })
    }
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    table.trim_fmt() + "\n"
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}
