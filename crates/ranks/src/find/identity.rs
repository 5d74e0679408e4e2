//! A process's rank and job, from what its launcher put in its environment.

use crate::members::MAX_RANKS;

/// The variables of one kind of launcher.
struct Scheme {
    rank: &'static str,
    size: &'static str,
    /// Those that are set make up the job's id.
    job: &'static [&'static str],
}

/// An MPI's own launcher comes before the resource manager, whose variables it inherits when it runs inside a step.
const SCHEMES: [Scheme; 8] = [
    Scheme {
        rank: "OMPI_COMM_WORLD_RANK",
        size: "OMPI_COMM_WORLD_SIZE",
        job: &["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"],
    },
    Scheme { rank: "MV2_COMM_WORLD_RANK", size: "MV2_COMM_WORLD_SIZE", job: &["MPIRUN_ID"] },
    // Hydra, which starts MPICH and Intel MPI, sets an id only for the latter.
    Scheme {
        rank: "PMI_RANK",
        size: "PMI_SIZE",
        job: &["PMI_JOBID", "PMI_KVSNAME", "I_MPI_HYDRA_UUID", "SLURM_JOB_ID"],
    },
    Scheme { rank: "PMI_ID", size: "PMI_SIZE", job: &["SLURM_JOB_ID"] },
    Scheme { rank: "PALS_RANKID", size: "PMI_SIZE", job: &["PALS_APID"] },
    Scheme { rank: "FLUX_TASK_RANK", size: "FLUX_JOB_SIZE", job: &["FLUX_JOB_ID"] },
    Scheme { rank: "PMIX_RANK", size: "SLURM_STEP_NUM_TASKS", job: &["PMIX_NAMESPACE"] },
    Scheme { rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS", job: &["SLURM_JOB_ID", "SLURM_STEP_ID"] },
];

/// Strings of the form `NAME=VALUE`, each ended by a zero.
#[derive(Clone, Copy)]
pub(crate) struct Environment<'a>(pub &'a [u8]);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub rank: u32,
    pub job: JobId,
}

/// Ranks of one job have the same. Those of two jobs may too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct JobId {
    pub size: Option<u32>,
    /// The name of the variable with the rank, and the values of those with the id.
    pub text: String,
}

impl JobId {
    pub fn has_id(&self) -> bool {
        self.text.contains(' ')
    }
}

impl<'a> Environment<'a> {
    pub fn get(self, name: &str) -> Option<&'a str> {
        let starts = memchr::memmem::find_iter(self.0, name.as_bytes()).filter(|at| *at == 0 || self.0[at - 1] == 0);
        let mut values = starts.filter_map(|at| self.0[at + name.len()..].strip_prefix(b"="));
        str::from_utf8(values.next()?.split(|byte| *byte == 0).next()?).ok()
    }

    pub fn identity(self) -> Option<Identity> {
        let number = |name| self.get(name)?.parse::<u32>().ok().filter(|number| *number < MAX_RANKS);
        let (scheme, rank) = SCHEMES.iter().find_map(|scheme| Some((scheme, number(scheme.rank)?)))?;
        // A batch script is the task 0 of no step.
        if scheme.rank == "SLURM_PROCID" && self.get("SLURM_JOB_ID").is_some() && self.get("SLURM_STEP_ID").is_none() {
            return None;
        }
        let parts: Vec<&str> =
            [scheme.rank].into_iter().chain(scheme.job.iter().filter_map(|it| self.get(it))).collect();
        Some(Identity {
            rank,
            job: JobId { size: number(scheme.size).filter(|size| rank < *size), text: parts.join(" ") },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(variables: &str) -> Option<u32> {
        Environment(variables.replace(' ', "\0").as_bytes()).identity().map(|identity| identity.rank)
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank() {
        assert_eq!(rank("SLURM_PROCID=1 SLURM_JOB_ID=7 SLURM_STEP_ID=0 PMI_RANK=12"), Some(12));
        assert_eq!(rank("SLURM_PROCID=1 SLURM_JOB_ID=7 SLURM_STEP_ID=0"), Some(1));
        assert_eq!(rank("PMIX_RANK=0 OMPI_COMM_WORLD_RANK=3"), Some(3));
    }

    #[test]
    fn look_alikes_and_batch_scripts_have_no_rank() {
        for variables in
            ["MY_PMI_RANK=1", "PMI_RANKS=1", "A=PMI_RANK=1", "PMI_RANK=-1", "SLURM_PROCID=0 SLURM_JOB_ID=7"]
        {
            assert_eq!(rank(variables), None, "{variables}");
        }
    }
}
