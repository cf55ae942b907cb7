package jsonc

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"
)

// Change is one addition to someone else's file. Once applied it holds what
// it takes to withdraw it.
type Change struct {
	Path  []string        `json:"path"`
	Value json.RawMessage `json:"value"`
	// Element makes Value an element of the array at Path.
	Element bool `json:"element,omitempty"`
	// Previous is the value that was replaced.
	Previous json.RawMessage `json:"previous,omitempty"`
	// Existed counts the leading keys of Path that were there already. The
	// rest were made for this change, and go with it if they end up empty.
	Existed int `json:"existed,omitempty"`
}

// Apply makes the changes and returns those that were not in place already.
func (d *Document) Apply(changes []Change) (applied []Change, err error) {
	for _, c := range changes {
		current := d.Get(c.Path...)
		if c.isInPlace(current) {
			continue
		}
		c.Existed = d.countExistingKeys(c.Path)
		if c.Element {
			err = d.Append(c.Path, c.Value)
		} else {
			c.Previous = json.RawMessage(current.Raw)
			err = d.Set(c.Path, c.Value)
		}
		if err != nil {
			return nil, err
		}
		applied = append(applied, c)
	}
	return applied, nil
}

// isInPlace reports whether current, the value at the change's path, already
// is or holds the change's value.
func (c Change) isInPlace(current gjson.Result) bool {
	isValue := func(value gjson.Result) bool { return Equal([]byte(value.Raw), c.Value) }
	if c.Element {
		return slices.ContainsFunc(current.Array(), isValue)
	}
	return isValue(current)
}

// countExistingKeys returns how many of the leading keys of path are there.
func (d *Document) countExistingKeys(path []string) int {
	count := len(path)
	for d.find(path[:count]) == nil {
		count--
	}
	return count
}

// Withdraw undoes applied changes, except those that someone has since edited.
func (d *Document) Withdraw(applied []Change) error {
	for _, c := range slices.Backward(applied) {
		switch {
		case c.Element:
			d.Remove(c.Path, c.Value)
		case !c.isInPlace(d.Get(c.Path...)):
			// Someone has edited the value since, so it is theirs to keep.
		case len(c.Previous) > 0:
			if err := d.Set(c.Path, c.Previous); err != nil {
				return err
			}
		default:
			d.Delete(c.Path...)
		}
		d.deleteEmptyContainers(c)
	}
	return nil
}

// deleteEmptyContainers deletes the objects and arrays that were made to hold a
// change, from the innermost outwards, if nothing is left in them.
func (d *Document) deleteEmptyContainers(c Change) {
	for n := len(c.Path); n > c.Existed; n-- {
		raw := d.Get(c.Path[:n]...).Raw
		if raw == "{}" || raw == "[]" {
			d.Delete(c.Path[:n]...)
		}
	}
}
