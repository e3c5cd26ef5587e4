//! Supervisors and watches.

mod background;
mod children;
mod limits;
mod member;
mod nesting;
mod races;
mod starting;
mod stopping;
mod strategies;
mod timeouts;
mod watching;
