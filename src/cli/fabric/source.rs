//! From a SOURCE argument to a fabric.

use crate::analysis::fabric::join::Join;
use crate::capture::fabric::{Cabling, Format, limits};
use crate::cli::{files, source::load_file};
use crate::import::fabric::{self as import, Survey};
use crate::model::{Topology, fabric::Fabric};
use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};

pub const SOURCE_HELP: &str = "Output of ibnetdiscover or iblinkinfo, a folder of `lldpctl -f json0` \
    files, a design, `-` for standard input, or example:NAME";
pub const HOSTS_HELP: &str = "A folder of host captures, joined by GUID or MAC address";

#[derive(clap::Args)]
pub struct Source {
    #[arg(help = SOURCE_HELP)]
    pub source: PathBuf,
    #[arg(long, value_name = "DIR", help = HOSTS_HELP)]
    pub hosts: Option<PathBuf>,
}

impl Source {
    pub fn name(&self) -> String {
        files::name(&self.source)
    }

    pub fn load(&self) -> Result<Fabric> {
        let cabling = cabling(&self.source)?;
        Ok(Fabric::new(match &self.hosts {
            Some(folder) => with_hosts(cabling, folder)?,
            None => cabling,
        }))
    }
}

fn with_hosts(cabling: Cabling, folder: &Path) -> Result<Cabling> {
    if cabling.format == Format::Design {
        bail!("a design describes its own hosts, so --hosts cannot be used with it");
    }
    let mut join = Join::new(cabling);
    for file in files::in_folder(folder)? {
        join.add(&Topology::new(load_file(&file)?), &file_name(&file));
    }
    join.finish().with_context(|| {
        format!(
            "{}: no capture has an adapter whose GUID or MAC address is on this fabric",
            files::name(folder)
        )
    })
}

pub fn cabling(path: &Path) -> Result<Cabling> {
    let cabling = if let Some(name) = files::example(path) {
        let Some(design) = import::example(name) else {
            let names: Vec<_> = import::examples().iter().map(|example| example.0).collect();
            bail!(
                "no fabric example is named {name}; there are {}",
                names.join(", ")
            );
        };
        design
    } else if path.is_dir() {
        let mut survey = Survey::default();
        for file in files::in_folder(path)? {
            let text = files::read_text(&file, limits::LLDP_FILE_MIB)?;
            survey
                .add(&text, &file_name(&file))
                .with_context(|| files::name(&file))?;
        }
        survey.finish()
    } else {
        import::read(&files::read_text(path, limits::FILE_MIB)?, &file_name(path))
    };
    cabling.with_context(|| files::name(path))
}

fn file_name(path: &Path) -> String {
    let name = path.file_name().filter(|name| *name != "-");
    name.map_or("stdin".into(), |name| name.to_string_lossy().into_owned())
}
