//! The crate's public interface, against reference values and by its properties.

mod reference;

fn names(factors: usize) -> Vec<String> {
    (0..factors).map(|factor| format!("f{factor}")).collect()
}
