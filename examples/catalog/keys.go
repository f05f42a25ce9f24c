package main

import "fmt"

// The caches' names. The outbox finds a cache by its name.
const (
	productCache = "product"
	pageCache    = "page"
)

// The tenant is part of every key, so one tenant's entry cannot answer another.
type (
	productKey struct {
		Tenant string
		ID     int64
	}
	pageKey struct {
		Tenant string
		Number int64 // from 1
	}
)

func tenantTag(tenant string) string   { return "tenant:" + tenant }
func productTag(key productKey) string { return fmt.Sprintf("product:%s:%d", key.Tenant, key.ID) }

// pageTags names what a page depends on, so a writer need not know which page shows a product.
func pageTags(key pageKey, products []Product) []string {
	tags := []string{tenantTag(key.Tenant)}
	for _, p := range products {
		tags = append(tags, productTag(productKey{key.Tenant, p.ID}))
	}
	return tags
}
