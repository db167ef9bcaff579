//! `FACTORFLOW_GPU_OFF`: the parts of the GPU path that are turned off, to find a fault.

use std::sync::LazyLock;

const VARIABLE: &str = "FACTORFLOW_GPU_OFF";

/// What is turned on.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Switches {
    /// Our kernels. Without them, every operation is its plain version, and nothing is recorded.
    pub kernels: bool,
    /// Recording a step as a graph.
    pub graph: bool,
    /// Tensor cores. Without them, products are computed in whole `f32`.
    pub tensor_cores: bool,
    /// The known answer that a device has to give when it is opened.
    pub probe: bool,
}

static CHOSEN: LazyLock<Result<Switches, String>> =
    LazyLock::new(|| Switches::without(&std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy()));

impl Switches {
    const ALL: Self = Self { kernels: true, graph: true, tensor_cores: true, probe: true };

    /// What the environment asks for, or what is wrong with it.
    pub fn chosen() -> Result<Self, String> {
        CHOSEN.clone()
    }

    /// As [`Self::chosen`], for code that runs after a mistake would have been reported.
    pub(super) fn get() -> Self {
        *CHOSEN.as_ref().unwrap_or(&Self::ALL)
    }

    fn without(list: &str) -> Result<Self, String> {
        let mut on = Self::ALL;
        for word in list.to_lowercase().split([',', ' ']).filter(|word| !word.is_empty()) {
            match word {
                "kernels" => on.kernels = false,
                "graph" => on.graph = false,
                "tensor-cores" => on.tensor_cores = false,
                "probe" => on.probe = false,
                _ => return Err(format!("{VARIABLE} has `{word}`, and takes kernels, graph, tensor-cores and probe")),
            }
        }
        Ok(on)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_listed_parts_are_turned_off() {
        assert_eq!(Switches::without(""), Ok(Switches::ALL));
        let expected = Switches { graph: false, tensor_cores: false, ..Switches::ALL };
        assert_eq!(Switches::without("Graph, tensor-cores"), Ok(expected));
        assert!(Switches::without("graphs").unwrap_err().contains("`graphs`"));
    }
}
