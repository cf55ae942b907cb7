// Package soak tests many processes that work on one repository while some of
// them are killed. It keeps every core busy, so it needs the e2e build tag.
package soak
