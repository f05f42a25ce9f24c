// Package chaos runs a fleet of caches on real Redis servers, breaks things at random, and has
// package history check what the callers saw. It uses only Larder's public API. See docs/chaos.md.
package chaos
