//! Certificates and keys, as settings for TLS.
