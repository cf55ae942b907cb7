package state

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const versionKey = "version"

// keepUnknownFields returns the changed object with what this program does not
// understand of the stored one. The understood object is the stored one after
// a trip through our own type, so the difference between them is the unknown.
//
// Unknown fields at the top always stay. Further down they stay with the value
// that they describe: a claim that was replaced by another keeps none.
func keepUnknownFields(stored, understood, changed []byte) []byte {
	storedObject := gjson.ParseBytes(stored).Get("@ugly")
	understoodObject := gjson.ParseBytes(understood)
	changedObject := gjson.ParseBytes(changed)

	members := restoreMembers(storedObject, understoodObject, changedObject)
	known := slices.Concat([]string{versionKey}, keysOf(understoodObject), keysOf(changedObject))
	for key, value := range storedObject.ForEach {
		// encoding/json ignores case, so "Title" is no field of a later program.
		isKey := func(name string) bool { return strings.EqualFold(name, key.Str) }
		if !slices.ContainsFunc(known, isKey) {
			members = append(members, key.Raw+":"+value.Raw)
		}
	}
	return []byte("{" + strings.Join(members, ",") + "}")
}

// restore returns changed, with the stored text for each part that is as it was.
func restore(stored, understood, changed gjson.Result) string {
	isList := changed.IsArray() && stored.IsArray()
	isObject := changed.IsObject() && stored.IsObject()
	switch {
	case !isList && !isObject:
		return changed.Raw
	case changed.Raw == understood.Raw:
		return stored.Raw
	case isList:
		return "[" + strings.Join(restoreElements(stored, understood, changed), ",") + "]"
	default:
		return "{" + strings.Join(restoreMembers(stored, understood, changed), ",") + "}"
	}
}

func restoreMembers(stored, understood, changed gjson.Result) (members []string) {
	storedMembers := stored.Map()
	understoodMembers := understood.Map()
	for key, value := range changed.ForEach {
		text := restore(storedMembers[key.Str], understoodMembers[key.Str], value)
		members = append(members, key.Raw+":"+text)
	}
	return members
}

// restoreElements matches elements by value, since a change may have moved them.
func restoreElements(stored, understood, changed gjson.Result) (elements []string) {
	storedElements := stored.Array()
	storedText := map[string]string{}
	for i, element := range understood.Array() {
		if i < len(storedElements) {
			storedText[element.Raw] = storedElements[i].Raw
		}
	}
	for _, element := range changed.Array() {
		text, unchanged := storedText[element.Raw]
		if !unchanged {
			text = element.Raw
		}
		elements = append(elements, text)
	}
	return elements
}

func keysOf(object gjson.Result) (keys []string) {
	for key := range object.ForEach {
		keys = append(keys, key.Str)
	}
	return keys
}
