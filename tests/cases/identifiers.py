"""Invented identifiers, and layouts to put them in. Mimesis is not a source of the word lists."""

import random
import re

from mimesis import Locale, Person

LOCALE_CODES = "en en-gb de fr es pt-br it nl pl cs hu sv fi da is tr hr et ru uk el zh ja ko fa"
LOCALES = [Locale(code) for code in LOCALE_CODES.split()]
PARTICLES = ["de", "van der", "von", "da", "al-", "O'", "ben", "de la"]
LABELLED_LAYOUTS = [
    "Patient Name: {first} {last}",
    "Patient Name:\n{first} {last}\nMRN:\n{number}",
    "Name - {last}, {first}",
    "Forename: {first}\nSurname: {last}",
    "Name\t{first} {last}\tDOB\t{date}",
    "| Name | {first} {last} | MRN | {number} |",
    "| Name | DOB | MRN |\n|---|---|---|\n| {first} {last} | {date} | {number} |",
    "**Patient:** {first} {last}",
    "PATIENT: {LAST}, {FIRST}   DOB: {date}",
    "patient name: {first_lower} {last_lower}",
    "Mrs.{last} attended.",
    "Referred by Dr. {last} on {date}.",
    "Re: {first} {last}, born {date}",
    "Electronically signed by: {first} {last}, MD",
    "Pt: {last}/{first} Acct# {number}",
    "Family name = {last}; given name = {first}",
    "Name ........ {first} {last}",
    "Họ và tên: {last} {first}",
    "Nom : {LAST} Prénom : {first}",
    "Name: {first} {last} has a solitary hypoechoic nodule in the upper pole of the right lobe.",
    "Hospital No. {number} Surname {LAST}",
    "Pathologist:\r\n\r\n{first} {last}",
]
# Written once the rules were finished, to imitate other systems and correspondence.
SECOND_LABELLED_LAYOUTS = [
    "PID|1||{number}||{LAST}^{FIRST}||{compact_date}|F",
    '{{"patient_name": "{first} {last}", "mrn": "{number}"}}',
    "<PatientName>{last}^{first}</PatientName>",
    "From: {first} {last} <{number}@example.org>",
    "Yours sincerely,\n\n{first} {last}\nConsultant",
    "Dear Professor {last},",
    "Page 2 of 3 -- {LAST}, {first} -- {number}",
    "Examinee → {first} {last}",
    "surname,forename,dob\n{last_lower},{first_lower},{date}",
    "{last}_{first}_{compact_date}.pdf",
    "Screened: {first} {last}, CT(ASCP)",
    "Legal name (as on passport): {first} {last}",
    "Emergency contact (daughter) {first} {last}, tel. +44 7700 900123",
    "1. NAME OF PATIENT\n   {FIRST} {LAST}",
    "Sig.ra {last} {first}, nata il {date}",
    "Copies: {last}; {first}",
    "c/o Ms {last_lower}",
    "[{number}] {last} ({first})",
]
BARE_LAYOUTS = [
    "Discussed with {first} {last} by telephone.",
    "{first} {last} prefers surgery.",
    "{last} would like a repeat aspirate.",
    "We told {first} about the result.",
    "The slides of {FIRST} {LAST} were reviewed.",
    "This is {last}'s second aspirate.",
    "{last}, {first}",
]
LAYOUTS = LABELLED_LAYOUTS + SECOND_LABELLED_LAYOUTS + BARE_LAYOUTS
CLINICAL_SENTENCES = [
    "Papillary carcinoma is likely.",
    "Hürthle cells and Hashimoto thyroiditis.",
    "Best for this patient: lobectomy.",
    "BRAF V600E was detected.",
    "Graves' disease, on Carbimazole.",
    "Brown colloid, 12 x 8 mm, TR4.",
    "Bethesda IV; consider NIFTP.",
]


def split_words(text):
    return re.findall(r"[^\W_]+", text.casefold())


class IdentifierGenerator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.people = [Person(locale, seed=seed) for locale in LOCALES]

    def fill_layout(self, layout):
        """Return `layout` with a new person in it, and the words that identify that person."""
        person = self.random.choice(self.people)
        first, last = person.first_name(), person.last_name()
        variant = self.random.random()
        if variant < 0.15 and last.isascii():
            last = f"{last}-{person.last_name()}"
        elif variant < 0.3 and last.isascii():
            particle = self.random.choice(PARTICLES)
            last = f"{particle} {last}" if particle[-1].isalpha() else particle + last
        day, month = self.random.randint(10, 28), self.random.randint(10, 12)
        year, number = self.random.randint(1931, 1990), self.random.randint(10**5, 10**8)
        values = {
            "first": first,
            "last": last,
            "FIRST": first.upper(),
            "LAST": last.upper(),
            "first_lower": first.lower(),
            "last_lower": last.lower(),
            "number": self.random.choice([f"{number}", f"RX{number}", f"{number}-{day}"]),
            "date": self.random.choice([f"{day}/{month}/{year}", f"{day} March {year}"]),
            "compact_date": f"{year}{month}{day}",
        }
        text = layout.format(**values)
        layout_words = {"march", *split_words(layout.format(**dict.fromkeys(values, " ")))}
        words = set(split_words(text)) - layout_words - set(split_words(" ".join(PARTICLES)))
        return text, {word for word in words if len(word) > 2 or not word.isascii()}
