#include "event/tracepoint_names.h"

#include "base/memory.h"
#include "base/text.h"

/*
 * LTTng begins each tracepoint's name with its system's. The first row that matches replaces
 * `kernel_prefix` with `lttng_prefix`. If `only` is set, the row matches just the names whose
 * remainder is one of its words.
 */
static const struct {
	const char *system, *kernel_prefix, *lttng_prefix, *only;
} renamings[] = {
	{ "asoc", "snd_soc_", "asoc_snd_soc_", NULL },
	{ "btrfs", "", "btrfs", "__extent_writepage" },
	{ "btrfs", "", "btrfs_",
	  "add_delayed_data_ref add_delayed_ref_head add_delayed_tree_ref alloc_extent_state "
	  "find_free_extent free_extent_state run_delayed_data_ref run_delayed_ref_head "
	  "run_delayed_tree_ref" },
	{ "compaction", "mm_", "", NULL },
	{ "exceptions", "", "x86_exceptions_", NULL },
	{ "irq", "irq_", "irq_", NULL },
	{ "irq", "", "irq_", NULL },
	{ "irq_vectors", "x86_platform_", "x86_irq_vectors_", "ipi_entry ipi_exit" },
	{ "irq_vectors", "", "x86_irq_vectors_", NULL },
	{ "kmem", "kmem_", "kmem_", NULL },
	{ "kmem", "", "kmem_", NULL },
#ifdef __x86_64__
	{ "kvm", "kvm_", "kvm_x86_",
	  "apic apic_accept_irq apic_ipi cpuid cr emulate_insn entry eoi exit hv_hypercall "
	  "hypercall inj_exception inj_virq invlpga msr nested_intercepts nested_intr_vmexit "
	  "nested_vmexit nested_vmexit_inject nested_vmrun page_fault pic_set_irq pio pv_eoi "
	  "skinit track_tsc update_master_clock write_tsc_offset" },
	{ "kvm", "", "kvm_x86_", "vcpu_match_mmio" },
#endif
	{ "kvmmmu", "", "kvm_mmu_", "fast_page_fault handle_mmio_page_fault mark_mmio_spte" },
	{ "net", "netif_", "net_if_", NULL },
	{ "net", "napi_", "net_napi_", NULL },
	{ "power", "power_", "power_", NULL },
	{ "power", "", "power_", NULL },
	{ "preemptirq", "", "preemptirq_", NULL },
	{ "printk", "", "printk_", NULL },
	{ "regmap", "", "regmap_", "regcache_sync" },
	{ "skb", "kfree_skb", "skb_kfree", NULL },
	{ "skb", "consume_skb", "skb_consume", NULL },
	{ "timer", "timer_", "timer_", NULL },
	{ "timer", "", "timer_", NULL },
	{ "vmscan", "mm_shrink_", "mm_vmscan_shrink_", NULL },
	{ "writeback", "writeback_", "writeback_", NULL },
	{ "writeback", "", "writeback_", NULL },
};

static bool list_has_word(const char *list, const char *word)
{
	scoped_free char *spaced_list = xasprintf(" %s ", list);
	scoped_free char *spaced_word = xasprintf(" %s ", word);
	return strstr(spaced_list, spaced_word);
}

char *tracepoint_lttng_name(const char *system, const char *name)
{
	for (size_t i = 0; i < COUNT_OF(renamings); i++)
		if (strcmp(system, renamings[i].system) == 0 &&
		    text_has_prefix(name, renamings[i].kernel_prefix) &&
		    (!renamings[i].only ||
		     list_has_word(renamings[i].only, name + strlen(renamings[i].kernel_prefix))))
			return xasprintf("%s%s", renamings[i].lttng_prefix,
					 name + strlen(renamings[i].kernel_prefix));
	return xstrdup(name);
}

/*
 * In these systems, only some of the kernel's names begin with the system's name, while all of
 * LTTng's do. To reverse the renaming, this lists the first words of the names that lack the
 * prefix.
 */
static const char *const unprefixed_words[][2] = {
	{ "irq", "softirq tasklet" },
	{ "kmem", "kfree kmalloc mm rss" },
	{ "power", "clock cpu dev device guest machine pm pstate suspend wakeup" },
	{ "timer", "hrtimer itimer tick" },
	{ "writeback", "balance bdi flush folio global inode sb track wait wbc" },
};

static bool may_be_kernel_name(const char *system, const char *name)
{
	scoped_free char *word = xstrndup(name, strcspn(name, "_"));
	for (size_t i = 0; i < COUNT_OF(unprefixed_words); i++)
		if (strcmp(system, unprefixed_words[i][0]) == 0)
			return list_has_word(unprefixed_words[i][1], word);
	return true;
}

char *tracepoint_kernel_name(const char *lttng_name, const char **ret_system)
{
	for (size_t i = 0; i < COUNT_OF(renamings); i++) {
		const char *system = renamings[i].system, *lttng_prefix = renamings[i].lttng_prefix;
		if (!text_has_prefix(lttng_name, *lttng_prefix ? lttng_prefix : system))
			continue;
		scoped_free char *name = xasprintf("%s%s", renamings[i].kernel_prefix,
						   lttng_name + strlen(lttng_prefix));
		scoped_free char *renamed = tracepoint_lttng_name(system, name);
		if (strcmp(renamed, lttng_name) == 0 && strcmp(name, lttng_name) != 0 &&
		    may_be_kernel_name(system, name)) {
			*ret_system = system;
			return take_ptr(&name);
		}
	}
	return NULL;
}
