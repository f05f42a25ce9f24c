// Package doctest type-checks every Go block, and follows every relative link, in the
// Markdown files at the repository's root and in docs/. To run it:
//
//	cd bench && go test -count=1 ./internal/doctest              # every page
//	cd bench && go test -count=1 ./internal/doctest -run /redis  # docs/redis.md
//
// The test cache does not see files outside this module, hence -count=1.
//
// # Writing a snippet
//
// A block that begins with "package" is a whole file, and is checked as it stands.
// Any other holds declarations, statements or both:
//
//   - Statements are the body of a function that returns an error. Variables may go unused.
//   - ctx and err are declared already.
//   - A block sees the types, functions and constants of the blocks above it, and the variables of
//     those that have no statements. Declaring a name again replaces it from there on.
//   - Imports are implied, for Larder's packages and those in imports.go. To use another, add it there
//     and run "go mod tidy". An import declaration picks between two of one name, or adds a standard package.
//
// What a reader need not see goes in a comment, above the first block that needs it:
//
//	<!-- go
//	type Product struct{ Name string }
//	var products *larder.Cache[int64, Product]
//	func queryProduct(ctx context.Context, id int64) (Product, error)
//	-->
//
// Functions there need no body. No Go block can be left out.
//
// The package is in the bench module because the migration guide imports other caches.
package doctest
