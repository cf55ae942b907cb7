package state

import "context"

// Read is [Format.Read] for a format at its first version.
func Read[T any](path string) (T, error) { return Format[T]{Version: 1}.Read(path) }

// ReadOrZero is [Format.ReadOrZero] for a format at its first version.
func ReadOrZero[T any](path string) (T, error) { return Format[T]{Version: 1}.ReadOrZero(path) }

// Encode is [Format.Encode] for a format at its first version.
func Encode[T any](value T) ([]byte, error) { return Format[T]{Version: 1}.Encode(value) }

// Write is [Format.Write] for a format at its first version.
func Write[T any](path string, value T) error { return Format[T]{Version: 1}.Write(path, value) }

// Update is [Format.Update] for a format at its first version.
func Update[T any](ctx context.Context, path string, change func(*T) error) error {
	return Format[T]{Version: 1}.Update(ctx, path, change)
}
