//! What the drivers of work on another machine share.
