//! The command line, and the wiring of each command. A failure is reported in one message.

mod agent;
mod args;
mod ask;
mod calm;
mod control;
mod footprint;
mod logging;
mod pipeline;
mod published;
mod record;
mod replay;
mod run;
mod runs;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;

use self::args::{Cli, Command, Flags};
use crate::collect::gpu;
use crate::output::report::Question;
use crate::output::web;

pub fn run() -> ExitCode {
    let Cli { command, flags } = Cli::parse();
    match dispatch(command, flags) {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("memcliff: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(command: Option<Command>, flags: Flags) -> Result<ExitCode> {
    match command {
        None => {
            let config = flags.into_config()?;
            logging::init(&config.log);
            agent::serve(&config)?;
        }
        Some(Command::Status { watch, json }) => {
            return ask::run(&Question::Status, &flags.into_config()?, json, watch);
        }
        Some(Command::Explain { workload, json }) => {
            return ask::run(&Question::Explain { workload }, &flags.into_config()?, json, false);
        }
        Some(Command::Doctor { json }) => return ask::run(&Question::Doctor, &flags.into_config()?, json, false),
        Some(Command::PauseGpu) => ask::set_gpu_paused(&flags.into_config()?, true)?,
        Some(Command::ResumeGpu) => ask::set_gpu_paused(&flags.into_config()?, false)?,
        Some(Command::Record(args)) => record::run(&args, &flags.into_config()?)?,
        Some(Command::Replay(args)) => replay::run(&args, flags.into_config()?)?,
        Some(Command::Run(args)) => return run::run(args, flags.into_config()?),
        Some(Command::Runs(args)) => runs::run(&args, &flags.into_config()?)?,
        Some(Command::CheckConfig { file }) => check_config(file, flags)?,
        Some(Command::NvmlHelper { library }) => gpu::serve::serve(library.as_deref())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn check_config(file: Option<PathBuf>, mut flags: Flags) -> Result<()> {
    flags.config_file = file.or(flags.config_file);
    ensure!(
        flags.config_file.is_some() || flags.web_config_file.is_some(),
        "name the file to check: memcliff check-config FILE"
    );
    let file = flags.config_file.clone();
    let web_file = flags.into_config()?.web.config_file;
    web_file.as_deref().map(web::check_config_file).transpose()?;
    for checked in file.iter().chain(&web_file) {
        writeln!(std::io::stdout(), "{} is valid", checked.display())?;
    }
    Ok(())
}

/// Whether the reader of the output has gone, as in `memcliff replay job.csv | head`. That is not a failure.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}
