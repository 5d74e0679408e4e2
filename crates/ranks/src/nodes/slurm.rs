//! A running job of Slurm's, and the `srun` that reaches its nodes.

use std::process::{Command, Stdio};

use offsight_workspace::Error;

pub(super) struct Slurm {
    /// The job's own number, which an element of an array has too.
    pub job: String,
    pub step: Option<String>,
    pub nodes: Vec<String>,
}

/// Inside an allocation, the environment describes that one, and Slurm's commands would take it for options.
fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let starts = |start: &&str| name.as_encoded_bytes().starts_with(start.as_bytes());
        if ["SLURM_", "SLURMD_", "SRUN_", "SQUEUE_"].iter().any(starts)
            && !["SLURM_CONF", "SLURM_JWT", "SLURM_CLUSTERS"].iter().any(starts)
        {
            command.env_remove(name);
        }
    }
    command
}

fn output(program: &str, arguments: &[&str]) -> Result<String, Error> {
    let output = command(program).args(arguments).stdin(Stdio::null()).output();
    let output = output.map_err(|error| {
        Error::new(format!("cannot start `{program}`: {error}"), "run this where Slurm's commands are on PATH")
    })?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => {
            let cause = format!("`{program}` has failed: {}", String::from_utf8_lossy(&output.stderr).trim());
            Err(Error::new(cause, "`squeue --me` lists your jobs"))
        }
    }
}

impl Slurm {
    pub fn find(text: &str) -> Result<Slurm, Error> {
        let (job, step) = text.split_once('.').map_or((text, None), |(job, step)| (job, Some(step)));
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        if !job.splitn(2, ['_', '+']).chain(step).all(is_number) {
            return Err(Error::new(
                format!("`{text}` is not the id of a job of Slurm's"),
                "write JOB or JOB.STEP, as in 4711.0",
            ));
        }
        let listed = output("squeue", &["--noheader", &format!("--jobs={job}"), "--format=%A %T %N"])?;
        let lines: Vec<Vec<&str>> = listed.lines().map(|line| line.split_whitespace().collect()).collect();
        match lines.iter().map(Vec::as_slice).collect::<Vec<_>>()[..] {
            [[id, "RUNNING", nodes]] if is_number(id) && !nodes.starts_with('-') => {
                let nodes =
                    output("scontrol", &["show", "hostnames", nodes])?.split_whitespace().map(String::from).collect();
                Ok(Slurm { job: id.to_string(), step: step.map(String::from), nodes })
            }
            [_, _, ..] => {
                Err(Error::new(format!("{job} stands for several jobs"), "name one of them, as in 4711_3 or 4711+0"))
            }
            _ => Err(Error::new(format!("job {job} is not running"), "`squeue --me` lists your jobs")),
        }
    }

    /// It starts one task on each of these nodes beside the job's own, and lets the others go on if one fails.
    pub fn srun(&self, nodes: &[String]) -> Command {
        let mut command = command("srun");
        command.args([
            format!("--jobid={}", self.job),
            format!("--nodes={}", nodes.len()),
            format!("--ntasks={}", nodes.len()),
        ]);
        command.args((nodes.len() < self.nodes.len()).then(|| format!("--nodelist={}", nodes.join(","))));
        command.args([
            "--ntasks-per-node=1",
            "--overlap",
            "--whole",
            "--mem=0",
            "--gres=none",
            "--mpi=none",
            "--input=none",
        ]);
        command.args(["--kill-on-bad-exit=0", "--wait=0", "--no-kill", "--quiet", "--job-name=offsight"]);
        command
    }
}
