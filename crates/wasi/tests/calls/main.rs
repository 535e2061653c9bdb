//! Calls that no C library makes. What one does make is compared with native C among the command's tests.

mod confinement;
mod descriptors;
mod guest;
mod hostile;
