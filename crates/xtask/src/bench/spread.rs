//! The median and range of a figure.

pub(super) struct Spread {
    least: f64,
    pub(super) median: f64,
    most: f64,
}

impl Spread {
    /// There must be at least one value.
    pub(super) fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let count = values.len();
        Self { least: values[0], median: values[(count - 1) / 2].midpoint(values[count / 2]), most: values[count - 1] }
    }

    pub(super) fn show(&self, decimals: usize) -> String {
        let [least, median, most] = [self.least, self.median, self.most].map(|value| format!("{value:.decimals$}"));
        if least == most { median } else { format!("{median} ({least}–{most})") }
    }
}
