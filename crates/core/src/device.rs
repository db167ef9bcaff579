//! Choosing where networks run. This is the only file that names a device.

use std::{fmt, str::FromStr};

use burn::tensor::{DType, Device as BurnDevice};

use crate::Error;

/// A device as the user names it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum DeviceName {
    /// The best that the build and the machine have: CUDA, then a real GPU through wgpu, then the CPU.
    Auto,
    /// The CPU.
    Cpu,
    /// An NVIDIA GPU.
    Cuda(usize),
    /// A Vulkan, Metal or DirectX device: the system's preferred one, or a discrete GPU by its number.
    Wgpu(Option<usize>),
}

impl FromStr for DeviceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_lowercase();
        let (kind, index) = lower.split_once(':').map_or((lower.as_str(), None), |(kind, index)| (kind, Some(index)));
        match (kind, index.map(str::parse).transpose()) {
            ("auto", Ok(None)) => Ok(Self::Auto),
            ("cpu", Ok(None)) => Ok(Self::Cpu),
            ("cuda", Ok(index)) => Ok(Self::Cuda(index.unwrap_or(0))),
            ("wgpu", Ok(index)) => Ok(Self::Wgpu(index)),
            _ => Err("a device is auto, cpu, cuda, cuda:N, wgpu or wgpu:N".to_owned()),
        }
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => write!(formatter, "auto"),
            Self::Cpu => write!(formatter, "cpu"),
            Self::Cuda(index) => write!(formatter, "cuda:{index}"),
            Self::Wgpu(None) => write!(formatter, "wgpu"),
            Self::Wgpu(Some(index)) => write!(formatter, "wgpu:{index}"),
        }
    }
}

/// A device that is ready for use.
#[derive(Clone, Debug)]
pub struct Device {
    name: DeviceName,
    inner: BurnDevice,
    description: String,
    table_limit: usize,
}

impl Device {
    /// Opens a device, or says why the build or the machine cannot.
    pub fn open(name: DeviceName) -> Result<Self, Error> {
        let opened = match name {
            DeviceName::Auto => Ok(cuda(0).or_else(|_| wgpu(None, false)).unwrap_or_else(|_| cpu())),
            DeviceName::Cpu => Ok(cpu()),
            DeviceName::Cuda(index) => cuda(index),
            DeviceName::Wgpu(index) => wgpu(index, true),
        };
        opened.map_err(|reason| Error::Device { name: name.to_string(), reason })
    }

    /// The hardware behind it.
    pub fn description(&self) -> &str {
        &self.description
    }

    pub(crate) fn inner(&self) -> &BurnDevice {
        &self.inner
    }

    /// The most bytes that a table of images or latents may take, if it is to stay on the device.
    pub(crate) fn table_limit(&self) -> usize {
        self.table_limit
    }

    /// How many independent batches are best handed out at once. A GPU takes one at a time, from one thread.
    pub(crate) fn concurrent_batches(&self) -> usize {
        if self.name == DeviceName::Cpu { 8 * rayon::current_num_threads() } else { 1 }
    }

    pub(crate) fn require_bf16(&self) -> Result<(), Error> {
        // Burn's CPU backend can store bf16, but computes with it several times slower than with float32.
        if self.name != DeviceName::Cpu && self.inner.supports_dtype(DType::BF16) {
            return Ok(());
        }
        let reason = "it has no bf16 arithmetic. Set train.precision to \"f32\"".to_owned();
        Err(Error::Device { name: self.to_string(), reason })
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.name.fmt(formatter)
    }
}

fn cpu() -> Device {
    let description = format!("{} threads", rayon::current_num_threads());
    Device { name: DeviceName::Cpu, inner: BurnDevice::flex(), description, table_limit: 0 }
}

#[cfg(not(all(feature = "cuda", feature = "wgpu")))]
fn not_built(feature: &str) -> String {
    format!("this binary was built without it. Install it with `--features {feature}`, or use --device cpu")
}

#[cfg(not(feature = "cuda"))]
fn cuda(_: usize) -> Result<Device, String> {
    Err(not_built("cuda"))
}

#[cfg(feature = "cuda")]
fn cuda(index: usize) -> Result<Device, String> {
    use cudarc::{driver, nvrtc};

    // Without its libraries Burn panics in a worker thread, so they are looked for first.
    // SAFETY: both calls only load NVIDIA's own libraries, as Burn is about to.
    let (has_driver, has_nvrtc) = unsafe { (driver::sys::is_culib_present(), nvrtc::sys::is_culib_present()) };
    if !has_driver {
        return Err("no NVIDIA driver (libcuda) was found. Install one, or use --device cpu".to_owned());
    }
    if !has_nvrtc {
        return Err("the CUDA toolkit's libnvrtc was not found. Add its folder to LD_LIBRARY_PATH".to_owned());
    }
    let explain = |error| format!("the driver answers {error}. See what nvidia-smi lists, or use --device cpu");
    let context = driver::CudaContext::new(index).map_err(explain)?;
    let (free, _) = context.mem_get_info().map_err(explain)?;
    Ok(Device {
        name: DeviceName::Cuda(index),
        inner: BurnDevice::cuda(index),
        description: context.name().map_err(explain)?,
        // The second bound keeps every index of a table within 31 bits.
        table_limit: (free / 8).min(8_000_000_000),
    })
}

#[cfg(not(feature = "wgpu"))]
fn wgpu(_: Option<usize>, _: bool) -> Result<Device, String> {
    Err(not_built("wgpu"))
}

#[cfg(feature = "wgpu")]
fn wgpu(index: Option<usize>, allow_software: bool) -> Result<Device, String> {
    use burn::tensor::{DeviceKind, wgpu::wgpu::DeviceType};

    let options =
        BurnDevice::wgpu_options().device_kind(index.map_or(DeviceKind::DefaultDevice, DeviceKind::DiscreteGpu));
    let (inner, setup) = options
        .init_with_setup()
        .map_err(|error| format!("{error}. Install a Vulkan driver for the GPU, or use --device cpu"))?;
    let adapter = setup.adapter.get_info();
    if adapter.device_type == DeviceType::Cpu && !allow_software {
        return Err("there is only a software adapter".to_owned());
    }
    // wgpu does not tell how much memory is free.
    let table_limit = (setup.device.limits().max_storage_buffer_binding_size as usize).min(1 << 30);
    Ok(Device { name: DeviceName::Wgpu(index), inner, description: adapter.name, table_limit })
}
