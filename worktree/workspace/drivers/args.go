package drivers

import (
	"slices"
	"strings"
)

// optionsOf returns the arguments before "--". Those after it are plain text.
func optionsOf(args []string) []string {
	end := slices.Index(args, "--")
	if end < 0 {
		return args
	}
	return args[:end]
}

// hasFlag reports whether any of flags is given, with or without "=value".
func hasFlag(args []string, flags ...string) bool {
	return slices.ContainsFunc(optionsOf(args), func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains(flags, name)
	})
}

// takeFlag separates the values of a flag from the other arguments.
func takeFlag(args []string, flag string) (values, rest []string) {
	end := len(optionsOf(args))
	for i := 0; i < end; i++ {
		value, joined := strings.CutPrefix(args[i], flag+"=")
		switch {
		case joined:
			values = append(values, value)
		case args[i] == flag && i+1 < end:
			i++
			values = append(values, args[i])
		default:
			rest = append(rest, args[i])
		}
	}
	return values, append(rest, args[end:]...)
}

// firstFlag returns the first of flags that is given, or "". It also finds a
// one-letter flag that has its value joined on, as in "-cvalue".
func firstFlag(args []string, flags ...string) string {
	for _, flag := range flags {
		isShort := len(flag) == len("-c")
		hasJoinedValue := func(arg string) bool { return isShort && strings.HasPrefix(arg, flag) }
		if hasFlag(args, flag) || slices.ContainsFunc(optionsOf(args), hasJoinedValue) {
			return flag
		}
	}
	return ""
}
