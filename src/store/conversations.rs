//! Agents' conversations.
