//! Networks. Feature maps are channels-last: `[batch, height, width, channels]`.

pub(crate) mod backbone;
pub(crate) mod conditioned;
pub(crate) mod convnet;
pub(crate) mod encoder;
pub(crate) mod layers;
pub(crate) mod pointnet;
mod residual;
pub(crate) mod routing;
pub(crate) mod tokens;
mod transformer;
pub(crate) mod unet;
