//go:build !linux

package testserver

import "syscall"

// unprivileged leaves the server with the test's user and process group, so that Ctrl-C stops it.
func unprivileged(string) (*syscall.SysProcAttr, error) { return nil, nil }
