// Package manual tests that the README and the pages under docs are true.
package manual
