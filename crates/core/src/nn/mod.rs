//! Networks. Feature maps are channels-last: `[batch, height, width, channels]`.

pub(crate) mod encoder;
pub(crate) mod layers;
mod residual;
pub(crate) mod routing;
pub(crate) mod tokens;
mod transformer;
pub(crate) mod unet;
