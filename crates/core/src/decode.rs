//! Decoding what `encode` writes.

use factorflow_data::Items;
use ndarray::{Array3, ArrayView2, ArrayView3, Axis, s};

use crate::{Error, Model, Representation, Sampler, arguments::require};

/// Rows of units that a model can turn into items.
#[derive(Clone, Debug)]
pub struct Decodable {
    units: Array3<f32>,
    are_scalars: bool,
}

impl Decodable {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.units.len_of(Axis(0))
    }
}

impl Model {
    /// Takes codes, `[n, units, width]`; or `[n, d, 1]` for the representations `flat`, `scalars` and, if the decoder
    /// takes that, `sum`. The shape tells which.
    pub fn decodable(&self, values: ArrayView3<f32>) -> Result<Decodable, Error> {
        require("codes", values.iter().all(|value| value.is_finite()), || "has a value that is not finite".to_owned())?;
        let scalars = self.remembered_rows(0..2);
        let codes = self.codes(scalars.view())?;
        let ((count, columns, depth), (_, units, k), width) = (values.dim(), scalars.dim(), codes.dim().2);
        let as_units = |width: usize| {
            Array3::from_shape_vec([count, units, width], values.iter().copied().collect()).expect("the sizes agree")
        };
        let has = |width: usize| [(units, width), (units * width, 1)].contains(&(columns, depth));
        let refuse = |problem: String| Err(Error::Argument { name: "codes", problem });
        if has(width) {
            Ok(Decodable { units: as_units(width), are_scalars: codes == scalars })
        } else if (columns, depth) == (units, 1) && are_centred(values.index_axis(Axis(2), 0)) {
            refuse(
                "looks like principal components, which leave too much out. Encode as `scalars`, and edit those".into(),
            )
        } else if has(k) {
            Ok(Decodable { units: as_units(k), are_scalars: true })
        } else if (columns, depth) == (k, 1) && self.representation() == Representation::Sum {
            let mut all = Array3::zeros([count, units, k]);
            all.slice_mut(s![.., 0, ..]).assign(&values.index_axis(Axis(2), 0));
            Ok(Decodable { units: all, are_scalars: true })
        } else {
            let found = if depth == 1 { vec![count, columns] } else { vec![count, columns, depth] };
            let (flat, scalars) = (units * width, units * k);
            refuse(format!(
                "has the shape {found:?}. This model takes [n, {units}, {width}], [n, {flat}] as `flat`, or \
                 [n, {scalars}] as `scalars`"
            ))
        }
    }

    /// The items of some `rows`. Each starts from the noise of its row's number.
    pub fn decode(&self, codes: &Decodable, rows: &[usize], seed: u64, sampler: &Sampler) -> Result<Items, Error> {
        crate::arguments::require_below("rows", "row", rows, codes.rows())?;
        let units = codes.units.select(Axis(0), rows);
        if codes.are_scalars {
            return self.generate(units.view(), rows, seed, sampler);
        }
        let expected = self.codes(self.remembered_rows(0..1).view())?;
        require("codes", units.shape()[1..] == expected.shape()[1..], || "was made by another model".to_owned())?;
        self.generate_with(units.view(), rows, seed, sampler, |codes, noise| {
            let problem = "has codes, and this method decodes only scalars. Encode as `scalars`".to_owned();
            let decoded = self.codec().decode_codes(&self.weights, &self.frozen, codes, noise, sampler);
            decoded.unwrap_or(Err(Error::Argument { name: "codes", problem }))
        })
    }
}

/// Whether most of the columns that vary have a mean of 0, to within rounding.
fn are_centred(values: ArrayView2<f32>) -> bool {
    let varying: Vec<_> = values.columns().into_iter().filter(|column| column.std(0.0) > 0.0).collect();
    let centred = varying.iter().filter(|column| column.mean().is_some_and(|mean| mean.abs() < 1e-3 * column.std(0.0)));
    2 * centred.count() > varying.len()
}
