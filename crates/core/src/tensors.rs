//! Moving values between the host and a device, and what Burn's tensors lack.

use burn::tensor::{Device, Tensor, TensorData};

use crate::Error;

/// Height, width and channels of an image or a latent.
pub(crate) type Dims = [usize; 3];

/// The values lie without gaps. CUDA would pad the rows of a tensor that was uploaded in its shape.
pub(crate) fn upload<const D: usize>(values: Vec<f32>, shape: [usize; D], device: &Device) -> Tensor<D> {
    let len = values.len();
    Tensor::<1>::from_data(TensorData::new(values, [len]), device).reshape(shape)
}

/// Waits for the device. Whatever failed on the way to the tensor is reported here.
pub(crate) fn read_back<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f32>, Error> {
    #[cfg(feature = "gpu")]
    factorflow_kernels::gpu::check(&tensor)?;
    tensor.try_into_vec_as().map_err(|error| Error::DeviceFailed { cause: error.to_string() })
}

#[cfg(test)]
pub(crate) fn download<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    read_back(tensor).unwrap()
}

/// `[1, size, size]`. Burn's own uploads its indices, which a recorded step cannot.
pub(crate) fn identity(size: usize, device: &Device) -> Tensor<3> {
    let rows = Tensor::<2>::cat(vec![Tensor::ones([size, 1], device), Tensor::zeros([size, size], device)], 1);
    rows.flatten::<1>(0, 1).narrow(0, 0, size * size).reshape([1, size, size])
}

/// Bytes as values in [-1, 1].
pub(crate) fn from_pixels(pixels: &[u8]) -> Vec<f32> {
    pixels.iter().map(|&pixel| f32::from(pixel) / 127.5 - 1.0).collect()
}

/// The inverse of [`from_pixels`]; values out of range saturate.
pub(crate) fn to_pixels(values: &[f32]) -> Vec<u8> {
    values.iter().map(|value| ((value + 1.0) * 127.5 + 0.5) as u8).collect()
}

/// `[n, height, width, channels]` from the values of `n` items.
pub(crate) fn upload_items(values: Vec<f32>, [height, width, channels]: Dims, device: &Device) -> Tensor<4> {
    let count = values.len() / (height * width * channels);
    upload(values, [count, height, width, channels], device)
}

/// How many images to run through a network at once when nothing is kept for a backward pass.
pub(crate) fn chunk_rows([height, width, _]: Dims, device: &Device) -> usize {
    // On a CPU, feature maps that stay in the cache are faster; a GPU wants to be filled.
    let pixels = if *device == Device::flex() { 1 << 16 } else { 1 << 20 };
    (pixels / (height * width)).clamp(1, 1024)
}

/// Along an axis, which is kept.
pub(crate) fn log_sum_exp(x: Tensor<3>, axis: usize) -> Tensor<3> {
    let largest = x.clone().without_autodiff().max_dim(axis);
    // The floor keeps the exponential clear of subnormal numbers, which are slow.
    (x - largest.clone()).clamp_min(-40.0).exp().sum_dim(axis).log() + largest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pixels_survive_the_round_trip_and_saturate() {
        let pixels: Vec<u8> = (0..=255).collect();
        assert_eq!(to_pixels(&from_pixels(&pixels)), pixels);
        assert_eq!(to_pixels(&[-3.0, 3.0]), [0, 255]);
    }
}
