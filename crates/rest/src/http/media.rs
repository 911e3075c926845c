//! Media types, and the choice between them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Media {
    Text,
    Xml,
    Json,
    Protobuf,
    /// The same under its other name.
    IetfProtobuf,
    Raw,
}

impl Media {
    /// Those that have a structure.
    pub(crate) const MODELS: &[Self] = &[Self::Xml, Self::Json, Self::Protobuf, Self::IetfProtobuf];
    pub(crate) const MODELS_OR_RAW: &[Self] = &[Self::Xml, Self::Json, Self::Protobuf, Self::IetfProtobuf, Self::Raw];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Text => "text/plain",
            Self::Xml => "text/xml",
            Self::Json => "application/json",
            Self::Protobuf => "application/x-protobuf",
            Self::IetfProtobuf => "application/protobuf",
            Self::Raw => "application/octet-stream",
        }
    }
}

pub(super) fn names(types: &[Media]) -> String {
    types.iter().map(|media| media.name()).collect::<Vec<_>>().join(", ")
}

/// The entries of a header such as `Accept`, each with its weight in thousandths.
pub(super) fn weigh(header: &str) -> impl Iterator<Item = (&str, u16)> {
    let entries = header.split(',').map(|entry| {
        let mut parts = entry.split(';').map(str::trim);
        let name = parts.next().unwrap_or_default();
        let weight = parts.find_map(|part| part.strip_prefix("q=")?.parse::<f32>().ok());
        (name, weight.map_or(1000, |weight| (weight * 1000.0) as u16))
    });
    entries.filter(|(name, _)| !name.is_empty())
}

/// The offer with the greatest weight, then the one named most exactly, then the one named or offered first.
pub(super) fn choose<'a>(headers: impl Iterator<Item = &'a str>, offers: &[Media]) -> Option<Media> {
    let wishes: Vec<_> = headers.flat_map(weigh).collect();
    if wishes.is_empty() {
        return offers.first().copied();
    }
    let rank = |offer: Media| {
        let fits = wishes.iter().rev().enumerate().filter_map(|(earliness, &(range, weight))| {
            let exactness = match range.strip_suffix('*') {
                Some("" | "*/") => Some(0),
                Some(kind) => offer.name().starts_with(kind).then_some(1),
                None => range.eq_ignore_ascii_case(offer.name()).then_some(2),
            };
            Some((exactness?, weight, earliness))
        });
        let (exactness, weight, earliness) = fits.max()?;
        (weight > 0).then_some(((weight, exactness, earliness), offer))
    };
    offers.iter().rev().filter_map(|&offer| rank(offer)).max_by_key(|(rank, _)| *rank).map(|(_, offer)| offer)
}
