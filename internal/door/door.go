// Package door lets one public package offer something to another, and to no host.
//
// The owner embeds a [Door] under an unexported name. Nothing of it shows in the
// owner's API, so it can change from one release to the next.
package door

// Door holds a value that only [Open] can get at.
type Door[T any] struct{ behind T }

// To returns a door to value.
func To[T any](value T) Door[T] { return Door[T]{behind: value} }

func (d Door[T]) open() T { return d.behind }

// Open returns what is behind the door that owner embeds.
func Open[T any](owner interface{ open() T }) T { return owner.open() }
