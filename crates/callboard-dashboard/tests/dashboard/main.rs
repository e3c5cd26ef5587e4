//! Tests of the dashboard, over real loopback sockets.

mod actions;
mod browser;
mod cluster;
mod data;
mod guards;
mod http;
mod incidents;
mod load;
mod mounting;
mod stores;
mod support;
mod viewing;
mod webdriver;
