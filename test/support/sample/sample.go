// Package sample opens the samples of stored formats. A sample is never edited: it
// stands for what users have stored, and a new format gets one beside it.
package sample

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

// Whole opens testdata/format1/NAME, and fails the test unless all that it says is kept.
func Whole[T any](t *testing.T, name string, open func([]byte) (T, error)) {
	t.Helper()
	stored, err := os.ReadFile(filepath.Join("testdata", "format1", name))
	if err != nil {
		t.Fatal(err)
	}
	value, err := open(stored)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	again, err := json.Marshal(value)
	var was, is any
	if err != nil || json.Unmarshal(stored, &was) != nil || json.Unmarshal(again, &is) != nil || !keeps(is, was) {
		t.Errorf("%s was\n%s\nand is read as\n%s\n%v", name, stored, again, err)
	}
}

// JSON opens a format that needs nothing but decoding.
func JSON[T any](data []byte) (value T, err error) {
	err = json.Unmarshal(data, &value)
	return value, err
}

// keeps allows for fields that have been added since.
func keeps(is, was any) bool {
	switch was := was.(type) {
	case map[string]any:
		is, _ := is.(map[string]any)
		for key := range was {
			if !keeps(is[key], was[key]) {
				return false
			}
		}
		return true
	case []any:
		is, _ := is.([]any)
		for i := range was {
			if len(is) != len(was) || !keeps(is[i], was[i]) {
				return false
			}
		}
		return true
	}
	return reflect.DeepEqual(is, was)
}
