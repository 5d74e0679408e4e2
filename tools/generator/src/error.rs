use std::io;

/// Why a run could not go on. A disagreement is not an error, but a [`Finding`](crate::Finding).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot start {program}: {source}")]
    Start { program: String, source: io::Error },
    #[error("{program} failed:\n{output}")]
    Failed { program: String, output: String },
    #[error("the program's source must hold the comment /*STOP*/ exactly once")]
    NoStop,
    #[error("the oracle build did not record every expression: the program must pass /*STOP*/ and exit normally")]
    Unrecorded,
    #[error("seed {seed} gave no program that builds and has enough well-formed expressions")]
    NoProgram { seed: u64 },
    #[error("the evaluator gave {answers} answers to {questions} expressions")]
    AnswerCount { questions: usize, answers: usize },
    #[error(transparent)]
    Io(#[from] io::Error),
}
