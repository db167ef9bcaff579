//! Vectors and rotations that give the same bits on every platform.

use std::ops::{Add, Mul, Sub};

/// A point or direction, with y up.
#[derive(Clone, Copy, Debug)]
pub(super) struct Vector {
    pub(super) x: f32,
    pub(super) y: f32,
    pub(super) z: f32,
}

pub(super) const fn vector(x: f32, y: f32, z: f32) -> Vector {
    Vector { x, y, z }
}

impl Vector {
    pub(super) fn dot(self, other: Self) -> f32 {
        self.x * other.x + self.y * other.y + self.z * other.z
    }

    pub(super) fn unit(self) -> Self {
        self * (1.0 / self.dot(self).sqrt())
    }

    /// Rodrigues' rotation about the unit vector `axis`, by the angle with this sine and cosine.
    pub(super) fn turned(self, axis: Self, (sin, cos): (f32, f32)) -> Self {
        let across = vector(
            axis.y * self.z - axis.z * self.y,
            axis.z * self.x - axis.x * self.z,
            axis.x * self.y - axis.y * self.x,
        );
        self * cos + across * sin + axis * (axis.dot(self) * (1.0 - cos))
    }
}

impl Add for Vector {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        vector(self.x + other.x, self.y + other.y, self.z + other.z)
    }
}

impl Sub for Vector {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        vector(self.x - other.x, self.y - other.y, self.z - other.z)
    }
}

impl Mul<f32> for Vector {
    type Output = Self;
    fn mul(self, factor: f32) -> Self {
        vector(self.x * factor, self.y * factor, self.z * factor)
    }
}

/// Sine and cosine by their Taylor series. The standard library's may differ in the last bit between platforms.
pub(super) fn sin_cos(degrees: f32) -> (f32, f32) {
    let turns = f64::from(degrees) / 360.0;
    let angle = (turns - turns.round()) * std::f64::consts::TAU;
    let (mut sin, mut cos) = (1.0, 1.0);
    for even in (1..=11).rev().map(|term| f64::from(2 * term)) {
        sin = 1.0 - sin * (angle * angle / (even * (even + 1.0)));
        cos = 1.0 - cos * (angle * angle / (even * (even - 1.0)));
    }
    ((sin * angle) as f32, cos as f32)
}

/// Rises smoothly from 0 at `t = 0` to 1 at `t = 1`, and is constant outside.
pub(super) fn smoothstep(t: f32) -> f32 {
    let t = t.clamp(0.0, 1.0);
    t * t * (3.0 - 2.0 * t)
}
