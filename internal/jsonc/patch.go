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
	// Existed counts the keys of Path that were there already.
	Existed int `json:"existed,omitempty"`
}

// Apply makes the changes and returns those that were not in place already.
func (d *Document) Apply(changes []Change) (applied []Change, err error) {
	for _, c := range changes {
		current := d.Get(c.Path...)
		same := func(value gjson.Result) bool { return Equal([]byte(value.Raw), c.Value) }
		if c.Element && slices.ContainsFunc(current.Array(), same) || !c.Element && same(current) {
			continue
		}
		for c.Existed = len(c.Path); d.find(c.Path[:c.Existed]) == nil; {
			c.Existed--
		}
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

// Withdraw undoes applied changes, except those that someone has since edited.
func (d *Document) Withdraw(applied []Change) error {
	for _, c := range slices.Backward(applied) {
		switch {
		case c.Element:
			d.Remove(c.Path, c.Value)
		case !Equal([]byte(d.Get(c.Path...).Raw), c.Value):
		case len(c.Previous) > 0:
			if err := d.Set(c.Path, c.Previous); err != nil {
				return err
			}
		default:
			d.Delete(c.Path...)
		}
		for n := len(c.Path); n > c.Existed; n-- {
			if raw := d.Get(c.Path[:n]...).Raw; raw == "{}" || raw == "[]" {
				d.Delete(c.Path[:n]...)
			}
		}
	}
	return nil
}
