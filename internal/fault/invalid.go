package fault

// ErrInvalid is a request that cannot be carried out as it stands. Packages that
// may not import each other export this one value, so callers need match only one.
var ErrInvalid = New("invalid", "invalid request", "Correct the request and try again.")
