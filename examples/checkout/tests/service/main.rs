//! The service as a process, with the real PostgreSQL and Redis that `./run` starts.

mod client;
mod load;
mod outages;
mod requests;
mod site;
mod statements;
