package jsonc

// Additions are changes to make to someone else's file, in order.
type Additions []Change

// Add notes that the array at path must hold element.
func Add[T any](to *Additions, element T, path ...string) {
	*to = append(*to, Change{Path: path, Value: Marshal(element), Element: true})
}

// Set notes that path must hold value.
func Set[T any](to *Additions, value T, path ...string) {
	*to = append(*to, Change{Path: path, Value: Marshal(value)})
}

// ApplyTo returns text with the additions made. Nil text is an empty object.
func (a Additions) ApplyTo(text []byte) ([]byte, error) {
	doc, err := Edit("settings", text)
	if err != nil {
		return nil, err
	}
	_, err = doc.Apply(a)
	return doc.Bytes(), err
}
