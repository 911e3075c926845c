//! State machines that the control partition drives. They know no sockets and no clocks.

pub mod catalog;
